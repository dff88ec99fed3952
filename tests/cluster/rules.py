"""Alerting rules that give their alerts the labels of the stock ones.

The names, the metrics, the grouping and the waits are those of prometheus-operator/kube-prometheus,
`manifests/*prometheusRule.yaml`. Conditions that change no label are left out. The last few are of the usual kind.
"""

import json

RULES = {
    "KubePodCrashLooping": (
        'max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m]) >= 1',
        "15m",
    ),
    "KubePodNotReady": ('sum by (namespace, pod) (kube_pod_status_phase{phase=~"Pending|Unknown"}) > 0', "15m"),
    "KubeContainerWaiting": ("sum by (namespace, pod, container) (kube_pod_container_status_waiting_reason) > 0", "1h"),
    "KubeDeploymentReplicasMismatch": (
        "kube_deployment_spec_replicas > kube_deployment_status_replicas_available",
        "15m",
    ),
    "KubeDeploymentRolloutStuck": (
        'kube_deployment_status_condition{condition="Progressing",status="false"} != 0',
        "15m",
    ),
    "KubeStatefulSetReplicasMismatch": ("kube_statefulset_status_replicas_ready != kube_statefulset_replicas", "15m"),
    "KubeJobFailed": ("kube_job_failed > 0", "15m"),
    "KubePersistentVolumeFillingUp": (
        "(kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes) < 0.15",
        "1h",
    ),
    "KubePersistentVolumeInodesFillingUp": (
        "(kubelet_volume_stats_inodes_free / kubelet_volume_stats_inodes) < 0.03",
        "1m",
    ),
    "CPUThrottlingHigh": (
        "sum(increase(container_cpu_cfs_throttled_periods_total[5m])) by (container, pod, namespace)"
        " / sum(increase(container_cpu_cfs_periods_total[5m])) by (container, pod, namespace) > (25 / 100)",
        "15m",
    ),
    "KubeHpaMaxedOut": (
        "kube_horizontalpodautoscaler_status_current_replicas == kube_horizontalpodautoscaler_spec_max_replicas",
        "15m",
    ),
    "KubeNodeNotReady": ('kube_node_status_condition{condition="Ready",status="true"} == 0', "15m"),
    "TargetDown": (
        "100 * (count(up == 0) BY (job, namespace, service) / count(up) BY (job, namespace, service)) > 10",
        "10m",
    ),
    "KubeSchedulerDown": ('absent(up{job="kube-scheduler"} == 1)', "15m"),
    "KubeletClientCertificateExpiration": ("kubelet_certificate_manager_client_ttl_seconds < 604800", "0s"),
    "KubeQuotaAlmostFull": (
        'kube_resourcequota{type="used"} / ignoring (instance, job, type) kube_resourcequota{type="hard"} > 0.9',
        "15m",
    ),
    "NodeFilesystemAlmostOutOfSpace": ("node_filesystem_avail_bytes / node_filesystem_size_bytes * 100 < 5", "30m"),
    "NodeClockSkewDetected": ("node_timex_offset_seconds > 0.05", "10m"),
    "CertManagerCertExpirySoon": (
        "avg by (exported_namespace, namespace, name) (certmanager_certificate_expiration_timestamp_seconds - time())"
        " < (21 * 24 * 3600)",
        "1h",
    ),
    "BlackboxSslCertificateWillExpireSoon": ("probe_ssl_earliest_cert_expiry - time() < 86400 * 20", "0s"),
    "BlackboxProbeFailed": ("probe_success == 0", "5m"),
    "MailQueueTooOld": ("mail_queue_oldest_seconds > 600", "5m"),
}


def rules_file():
    rules = [
        {"alert": name, "expr": expression, "for": wait, "labels": {"severity": "warning"}}
        for name, (expression, wait) in RULES.items()
    ]
    return json.dumps({"groups": [{"name": "stock", "rules": rules}]})

"""The state of a cluster, from kube-state-metrics, the kubelet and other exporters."""

apiVersion: v2
name: incident-investigator
description: Turns an alert into a root-cause report, from metrics, traces and logs.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [alertmanager, incident, observability, prometheus, root-cause]
annotations:
  artifacthub.io/license: Apache-2.0

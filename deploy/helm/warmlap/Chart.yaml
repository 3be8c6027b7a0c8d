apiVersion: v2
name: warmlap
description: The warmlap server, and agents on GPU nodes
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"

apiVersion: v2
name: stayline
description: Live voice agents whose conversations outlive their connections
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"

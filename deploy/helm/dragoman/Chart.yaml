apiVersion: v2
name: dragoman
description: Replicas of the Dragoman agent gateway, on your PostgreSQL.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: millrace
description: A workflow scheduler for many teams, as replicated servers and pools of agents
type: application
version: 0.1.0
appVersion: 0.1.0

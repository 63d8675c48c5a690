apiVersion: v2
name: skep
description: SSH and MCP honeypots with real shells in throwaway pods
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [honeypot, security, ssh, mcp]

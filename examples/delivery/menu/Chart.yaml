apiVersion: v2
name: menu
version: 1.0.0

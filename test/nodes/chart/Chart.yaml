apiVersion: v2
name: greeter
description: A workload for the gateway's tests to install
version: 1.0.0

// Prints a PATH that has etcd, Kubernetes and Helm, which the playground's code installs on first use.
import { delimiter, dirname } from "node:path";
import { findBinaries } from "../../src/playground/binaries.ts";
import { PROGRAMS } from "../../src/playground/releases.ts";

const { signal } = new AbortController();
const binaries = await findBinaries([...PROGRAMS, "kubelet"], { env: process.env, say: console.error, signal });
console.log([...new Set(Object.values(binaries).map((path) => dirname(path)))].join(delimiter));

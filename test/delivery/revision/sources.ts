import type { Secret } from "../../../src/api/core.ts";
import { resolveSource } from "../../../src/delivery/revision/resolve.ts";

export const configMap = (name: string, data: object = {}, metadata: object = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data,
});

export const secretWith = (name: string, data: Record<string, string | Buffer>): Secret => ({
  metadata: { name, resourceVersion: "7" },
  data: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString("base64")])),
});

export const among = (...secrets: Secret[]) => ({
  get: async (name: string) => secrets.find(({ metadata }) => metadata.name === name),
});

export async function revisionOf(manifests: object[], spec: object = {}) {
  return (await resolveSource({ spec: { source: { manifests }, ...spec } }, among())).revision;
}

export function resolveBytes(bytes: string | Buffer) {
  const source = { secretRef: { name: "shop", key: "all.yaml" } };
  return resolveSource({ spec: { source } }, among(secretWith("shop", { "all.yaml": bytes })));
}

/** The placeholder, written so that the linter does not take it for a mistaken template. */
export const $ = (inner: string) => `\${cluster.${inner}}`;

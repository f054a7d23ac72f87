import type { KubeObject, Resource } from "./meta.ts";

export interface Secret extends KubeObject {
  type?: string;
  /** Values in base64. */
  data?: Record<string, string>;
}

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}

export const secrets: Resource<Secret> = { apiVersion: "v1", kind: "Secret", plural: "secrets", namespaced: true };

export const configMaps: Resource<ConfigMap> = {
  apiVersion: "v1",
  kind: "ConfigMap",
  plural: "configmaps",
  namespaced: true,
};

export const namespaces: Resource = { apiVersion: "v1", kind: "Namespace", plural: "namespaces", namespaced: false };

export const serviceAccounts: Resource = {
  apiVersion: "v1",
  kind: "ServiceAccount",
  plural: "serviceaccounts",
  namespaced: true,
};

export const DEFAULT_NAMESPACE = "clustercontroller-system";

/** Marks what the daemon keeps for itself. The value says what it is: `ca`, `serving`, `token` or `state`. */
export const OWN_LABEL = "clustercontroller.io/own";

/** For what the daemon wrote itself. What a user put there goes from `secretBytes` through `decodeText`. */
export function secretText(secret: Secret, key: string): string | undefined {
  return secretBytes(secret, key)?.toString();
}

export function secretBytes(secret: Secret, key: string): Buffer | undefined {
  const value = secret.data && Object.hasOwn(secret.data, key) ? secret.data[key] : undefined;
  return value === undefined ? undefined : Buffer.from(value, "base64");
}

export function secretData(texts: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString("base64")]));
}

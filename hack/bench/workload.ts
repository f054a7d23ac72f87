import { randomUUID } from "node:crypto";

export interface Request {
  method: "GET" | "POST";
  url: string;
  body?: string;
}

const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "prices" }, data: { currency: "EUR" } };
const VERSION = JSON.stringify({ major: "1", minor: "34", gitVersion: "v1.34.3", platform: "linux/amd64" });

export const REQUESTS = {
  read: { method: "GET", url: "/version" },
  write: { method: "POST", url: "/api/v1/namespaces/default/configmaps", body: JSON.stringify(CONFIG_MAP) },
} as const satisfies Record<string, Request>;

/** What every simulated cluster answers. As with real API servers, no two answers to a create are equal. */
export function answerTo(method: string | undefined, body: string | undefined): { code: number; body: string } {
  if (method === "GET") return { code: 200, body: VERSION };
  const object = JSON.parse(body ?? "");
  return { code: 201, body: JSON.stringify({ ...object, metadata: { ...object.metadata, uid: randomUUID() } }) };
}

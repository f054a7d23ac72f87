import type { KubeClient } from "../../src/kube/client.ts";

const WRITE_VERBS = new Set(["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"]);

/**
 * The write requests that an API server has answered since it started, refused ones too, by its own count.
 * Leases are left out, because the server renews one of its own.
 */
export async function apiWrites(client: KubeClient, { except = [] }: { except?: string[] } = {}): Promise<number> {
  const { status, body } = await client.request({ method: "GET", path: "/metrics" });
  const series = [...body.toString().matchAll(/^apiserver_request_total\{(.*)\} (\S+)$/gm)];
  if (series.length === 0) throw new Error(`/metrics answered ${status}, with no apiserver_request_total`);
  let writes = 0;
  for (const [, labels = "", count] of series) {
    const verb = /\bverb="(\w*)"/.exec(labels)?.[1] ?? "";
    const resource = /\bresource="(\w*)"/.exec(labels)?.[1] ?? "";
    if (WRITE_VERBS.has(verb) && resource !== "leases" && !except.includes(resource)) writes += Number(count);
  }
  return writes;
}

import { namespaces } from "../api/core.ts";
import type { KubeClient } from "./client.ts";
import { isConflict, isForbidden } from "./errors.ts";

export async function ensureNamespace(client: KubeClient, name: string): Promise<void> {
  const objects = client.resource(namespaces);
  try {
    if (!(await objects.get(name))) await objects.create({ metadata: { name } });
  } catch (error) {
    // A daemon with narrow rights lives in a namespace that was made for it.
    if (!isConflict(error) && !isForbidden(error)) throw error;
  }
}

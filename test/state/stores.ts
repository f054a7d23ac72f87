import { afterAll, beforeAll } from "vitest";
import { namespaces } from "../../src/api/core.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { DirectoryStore } from "../../src/state/directory-store.ts";
import { SecretStore } from "../../src/state/secret-store.ts";
import type { Store } from "../../src/state/store.ts";
import { borrowControlPlane, type TestControlPlane } from "../support/control-planes.ts";
import { scratchDir } from "../support/scratch.ts";

/** Each kind of store, with a function that gives an empty one. The file's tests share one API server. */
export function bothStores(): { kind: string; emptyStore(): Promise<Store> }[] {
  let plane: TestControlPlane;
  let client: KubeClient;
  let count = 0;
  beforeAll(async () => {
    plane = await borrowControlPlane("stores");
    client = new KubeClient(loadKubeconfig({ path: plane.kubeconfig }));
  });
  afterAll(async () => {
    client?.close();
    await plane?.close();
  });
  async function inNewNamespace() {
    const name = `store-${++count}`;
    await client.resource(namespaces).create({ metadata: { name } });
    return new SecretStore(client, name);
  }
  return [
    { kind: "a directory", emptyStore: () => DirectoryStore.open(scratchDir("state")) },
    { kind: "Secrets", emptyStore: inNewNamespace },
  ];
}

export async function entriesOf(store: Store, family: string): Promise<Record<string, string>> {
  const entries: Record<string, string> = {};
  for await (const [name, text] of store.scan(family)) entries[name] = text;
  return entries;
}

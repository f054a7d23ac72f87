/** The origin's ports, on a real API server. */
import { namespaces, OWN_LABEL, secrets } from "../../api/core.ts";
import { crdNameOf, customResourceDefinitions } from "../../api/crd.ts";
import { type Delivery, deliveries, REMOVAL_FINALIZER, REMOVE_ANNOTATION } from "../../api/delivery.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Events } from "../../kube/events.ts";
import { setFinalizer } from "../../kube/finalizers.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { ignoreNotFound, writeStatus } from "../../kube/status.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { SecretStore } from "../../state/secret-store.ts";
import { SOURCE_LABEL } from "../revision/pack.ts";
import { shortNameOf } from "../revision/secret-parts.ts";
import { sourceSecretsOf } from "../revision/source-secrets.ts";
import { RevisionStore } from "../revision/store.ts";
import type { DeliveryObjects, OriginPorts, WatchedSecrets } from "./ports.ts";

interface Place {
  namespace: string;
  caSecret?: string | undefined;
}

export async function openKubernetes(
  client: KubeClient,
  place: Place,
  runtime: Runtime,
): Promise<Pick<OriginPorts, "namespace" | "deliveries" | "secrets" | "revisions" | "store">> {
  const { namespace } = place;
  const [objects, watched] = await Promise.all([
    openDeliveries(client, namespace, runtime),
    openSecrets(client, place, runtime),
  ]);
  const store = new SecretStore(client, namespace);
  return { namespace, deliveries: objects, secrets: watched, revisions: new RevisionStore(client), store };
}

async function openDeliveries(client: KubeClient, namespace: string, runtime: Runtime): Promise<DeliveryObjects> {
  const cache = new Informer(client.resource(deliveries), runtime);
  const events = new Events(client, runtime);
  const beside = ({ metadata }: Delivery): Objects<Delivery> => client.resource(deliveries, metadata.namespace);
  await cache.whenSynced();
  return {
    get: (key) => cache.get(key),
    keys: () => cache.keys(),
    onChange: (listener) => cache.onChange(listener),
    async writeStatus(delivery, status) {
      await writeStatus(beside(delivery), cache, delivery, status).catch(ignoreNotFound);
    },
    setFinalizer: (delivery, wanted) =>
      setFinalizer(beside(delivery), cache, delivery, REMOVAL_FINALIZER, wanted, "patch"),
    async unmark(delivery) {
      const { name, resourceVersion } = delivery.metadata;
      const metadata = { resourceVersion, annotations: { [REMOVE_ANNOTATION]: null } };
      await beside(delivery).patch(name, { metadata });
    },
    async footing() {
      const ground = await Promise.all([
        client.resource(customResourceDefinitions).get(crdNameOf(deliveries)),
        client.resource(namespaces).get(namespace),
      ]);
      const stands = ground.every((object) => object && !object.metadata.deletionTimestamp);
      return stands ? ground.map((object) => object?.metadata.uid).join("/") : undefined;
    },
    announce: (delivery, { type, reason, text }) => events.recordChange(delivery, type, reason, text),
  };
}

/** One watch tells of every Secret that could be a source, and keeps nothing of them but their versions. */
async function openSecrets(client: KubeClient, place: Place, runtime: Runtime): Promise<WatchedSecrets> {
  const objects = client.resource(secrets, place.namespace);
  const versions = new Informer(objects, {
    ...runtime,
    labelSelector: `!${OWN_LABEL}`,
    keep: ({ metadata }) => ({ version: metadata.resourceVersion }),
  });
  await versions.whenSynced();
  return {
    ...sourceSecretsOf(client, place),
    onChange: (listener) => versions.onChange((key) => listener(key.slice(place.namespace.length + 1))),
    async dropPacked(delivery, isInUse) {
      const packed = await objects.listMetadata({ labelSelector: `${SOURCE_LABEL}=${shortNameOf(delivery)}` });
      for (const { metadata } of packed) {
        if (!isInUse(metadata.name)) await objects.delete(metadata.name, { uid: metadata.uid });
      }
    },
  };
}

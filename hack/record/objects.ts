import { clusters, ROOT } from "../../src/api/cluster.ts";
import { clusterControllers, RUN_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { configMaps, DEFAULT_NAMESPACE, namespaces, secretData, secrets, serviceAccounts } from "../../src/api/core.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import { KINDS } from "../../src/api/kinds.ts";
import type { KubeObject } from "../../src/api/meta.ts";
import { advertisementPolicies, POLICY_NAME, peerings, reservations } from "../../src/api/peering.ts";
import { clusterSources, sourceIdentity, sources } from "../../src/api/source.ts";
import { clusterTargets, ELECT_ANNOTATION, NAMESPACE_LABEL, SCHEDULER_NAME, targets } from "../../src/api/target.ts";
import { type Pod, pods } from "../../src/api/workloads.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { isNotFound } from "../../src/kube/errors.ts";
import type { Stage } from "./session.ts";
import { until } from "./until.ts";

const NAMESPACE = "batch";

/** Brings about an object of each remaining kind: the root offloads a pod with a Secret to paris, and they peer. */
export async function shareResources({
  root: { client: root },
  paris: { client: paris },
  signal,
}: Stage): Promise<void> {
  for (const client of [root, paris]) {
    await client
      .resource(namespaces)
      .create({ metadata: { name: NAMESPACE, labels: { [NAMESPACE_LABEL]: "enabled" } } });
    await client.resource(serviceAccounts, NAMESPACE).create({ metadata: { name: "default" } });
  }
  const userName = sourceIdentity(ROOT, NAMESPACE);
  await paris.resource(sources, NAMESPACE).create({ metadata: { name: ROOT }, spec: { userName } });
  await paris.resource(clusterSources).create({ metadata: { name: "other" }, spec: { userName: "other" } });
  await paris.resource(clusterTargets).create({ metadata: { name: "self" }, spec: { self: true } });
  await root.resource(targets, NAMESPACE).create({ metadata: { name: "paris" }, spec: { cluster: "paris" } });
  await root
    .resource(secrets, NAMESPACE)
    .create({ metadata: { name: "words" }, data: secretData({ word: "bonjour" }) });
  const pod: Pod = {
    metadata: { name: "greet", annotations: { [ELECT_ANNOTATION]: "" } },
    spec: {
      schedulerName: SCHEDULER_NAME,
      containers: [{ name: "main", image: "simulated", envFrom: [{ secretRef: { name: "words" } }] }],
    },
  };
  await root.resource(pods, NAMESPACE).create(pod);
  await until("the pod has a delegate", signal, async () =>
    (await paris.resource(delegatePods, NAMESPACE).list()).some(({ status }) => status),
  );

  await root.resource(advertisementPolicies).apply({ metadata: { name: POLICY_NAME }, spec: { accept: "paris" } });
  const offer = { cluster: ROOT, sharePercent: 50, namespaces: [NAMESPACE] };
  await paris.resource(peerings).create({ metadata: { name: ROOT }, spec: offer });
  const wish = { requester: ROOT, requestedResources: { cpu: "1", memory: "1Gi" }, namespaces: [NAMESPACE] };
  await root.resource(reservations).create({ metadata: { name: "nightly" }, spec: wish });
  await until("the offer and the Reservation have a status", signal, async () => {
    const objects = [await paris.resource(peerings).get(ROOT), await root.resource(reservations).get("nightly")];
    return objects.every((object) => object?.status);
  });

  // A run's annotation packs a long list of names.
  const names = Array.from({ length: 18 }, (_, index) => `far-${index}-`.padEnd(63, "x"));
  for (const name of names) await root.resource(clusters).create({ metadata: { name }, spec: {} });
  await until("the far clusters are offline", signal, async () => {
    const far = (await root.resource(clusters).list()).filter(({ metadata }) => names.includes(metadata.name));
    return far.every(({ status }) => status?.phase === "Offline");
  });
  const commands = root.resource(clusterControllers);
  await commands.create({
    metadata: { name: "waiting" },
    spec: { clusterSelector: "far-*", method: "POST", url: "/x" },
  });
  await until("the run is recorded", signal, async () => {
    const command = await commands.get("waiting");
    return !!(command?.status && command.metadata.annotations?.[RUN_ANNOTATION]);
  });
}

/** The objects of our kinds, and those of the daemon's namespace. */
export async function storedObjects(client: KubeClient): Promise<KubeObject[]> {
  const objects: KubeObject[] = [];
  for (const resource of [...KINDS, secrets, configMaps]) {
    const namespace = resource === secrets || resource === configMaps ? DEFAULT_NAMESPACE : undefined;
    const listed = await client
      .resource<KubeObject>(resource, namespace)
      .list()
      .catch((error: unknown) => {
        // Only the root serves Reservations.
        if (isNotFound(error)) return [];
        throw error;
      });
    const { apiVersion, kind } = resource;
    for (const object of listed) {
      objects.push({
        apiVersion,
        kind,
        ...object,
        metadata: Object.assign(object.metadata, { managedFields: undefined }),
      });
    }
  }
  return objects;
}

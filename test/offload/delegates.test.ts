import { beforeAll, describe, expect, test } from "vitest";
import { clusterSummaries, SUMMARY_NAME } from "../../src/api/cluster-summary.ts";
import { configMaps, namespaces, secretData, secrets, serviceAccounts } from "../../src/api/core.ts";
import { delegatePods } from "../../src/api/delegate-pod.ts";
import { leases } from "../../src/api/lease.ts";
import { sourceIdentity, sources } from "../../src/api/source.ts";
import { CONSTRAINTS_ANNOTATION, ELECT_ANNOTATION, targets } from "../../src/api/target.ts";
import { isReady, nodes, pods, VIRTUAL_NODE_TAINT } from "../../src/api/workloads.ts";
import { addSimulatedNode, SIMULATED_LABEL } from "../../src/playground/simulated-nodes.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { pair, Site } from "./sites.ts";

const controlPlane = { scheduler: true };
const fleet = sharedFleet({ root: { offload: true, controlPlane }, paris: { controlPlane }, lyon: { controlPlane } });
let root;
let paris;
let lyon;

const sized = (name, cpu, more = {}) => ({ name, allocatable: { cpu, memory: "64Gi" }, ...more });
/** A node that takes only the pods of `inPool(name)`. */
const pool = (name) => sized(name, "1", { labels: { pool: name }, taints: [{ key: name, effect: "NoSchedule" }] });
const inPool = (name) => ({ nodeSelector: { pool: name }, tolerations: [{ key: name, operator: "Exists" }] });
const containers = [{ name: "main", image: "busybox" }];
const needing = (cpu) => ({ containers: [{ ...containers[0], resources: { requests: { cpu } } }] });
const priced = (cpuCost) => ({ cost: { cpuCost } });
const EMPTY = { delegates: [], pods: [] };

beforeAll(async () => {
  root = await new Site(fleet, "root").simulate(sized("home", "1"));
  paris = await new Site(fleet, "paris").simulate(sized("one", "8"), sized("two", "8"), pool("manual"));
  lyon = await new Site(fleet, "lyon").simulate();
  // The tests are this node's kubelet.
  await paris.of(nodes).patch("manual", { metadata: { labels: { [SIMULATED_LABEL]: null } } });
});

/** Gives a new namespace these Targets, each with more of its spec. `root` stands for `self`. */
async function aim(namespace, specs) {
  await root.addNamespace(namespace);
  const add = async (site) => {
    const { name } = site;
    if (site !== root) {
      await site.addNamespace(namespace);
      const userName = sourceIdentity("root", namespace);
      await site.of(sources, namespace).create({ metadata: { name: "root" }, spec: { userName } });
    }
    const spec = { ...(site === root ? { self: true } : { cluster: name }), ...specs[name] };
    await root.of(targets, namespace).create({ metadata: { name, labels: { city: name } }, spec });
    await untilNodeIs(true, `target-${name}.${namespace}`);
  };
  await Promise.all([root, paris, lyon].filter(({ name }) => name in specs).map(add));
}

function untilNodeIs(ready, name) {
  return eventually(async () => expect(isReady(await root.of(nodes).get(name)), name).toBe(ready));
}

/** Resolves once the daemon has seen every edit so far, which it shows by putting a label of its own back. */
async function untilNodeIsSeen(name) {
  await root.of(nodes).patch(name, { metadata: { labels: { city: null } } });
  await eventually(async () => expect((await root.of(nodes).get(name)).metadata.labels).toHaveProperty("city"));
}

/** Of the one DelegatePod that the namespace has there. */
function untilReadiness(site, namespace, status, reason) {
  const delegates = [{ status: { conditions: [{ type: "Ready", status, reason }] } }];
  return eventually(async () => expect(await site.of(delegatePods, namespace).list()).toMatchObject(delegates));
}

/** Elects a pod, and gives the name of the Target where it comes to run. */
async function land(namespace, name, spec?, annotations?) {
  await root.elect(namespace, name, spec, annotations);
  return (await root.untilReady(namespace, name)).spec.nodeName.match(/^target-(\w+)/)[1];
}

function untilPod(namespace, name, shape) {
  return eventually(async () => expect(await root.of(pods, namespace).get(name)).toMatchObject(shape));
}

function untilEmpty(namespace, ...sites) {
  return eventually(async () => {
    for (const site of sites) expect(await site.contents(namespace), site.name).toEqual(EMPTY);
  });
}

function untilEvent(namespace, object, reason, pattern) {
  const [kind, name] = object.split("/");
  const events = root.of({ apiVersion: "v1", kind: "Event", plural: "events", namespaced: true }, namespace);
  const fieldSelector = `involvedObject.kind=${kind},involvedObject.name=${name},reason=${reason}`;
  return eventually(async () => {
    expect((await events.list({ fieldSelector })).map(({ message }) => message).join("\n")).toMatch(pattern);
  });
}

/** The one pod that the namespace has in a target. */
function delegateIn(site, namespace) {
  return eventually(async () => {
    const found = await site.of(pods, namespace).list();
    expect(found).toHaveLength(1);
    return found[0];
  });
}

/** Says what the kubelet of the node `manual` would. */
function report(namespace, phase, container) {
  const ready = container.ready ?? false;
  const conditions = [{ type: "Ready", status: ready ? "True" : "False" }];
  const containerStatuses = [{ ...containers[0], imageID: "", restartCount: 0, ready, ...container }];
  return eventually(async () => {
    const pod = await delegateIn(paris, namespace);
    expect(pod.spec.nodeName).toBe("manual");
    const status = { ...pod.status, phase, podIP: "10.9.8.7", conditions, containerStatuses };
    return paris.of(pods, namespace).updateStatus({ ...pod, status });
  });
}
const RUNNING = { ready: true, state: { running: {} } };
const exited = (exitCode) => ({ state: { terminated: { exitCode } } });

/** Runs the pod `web` on the node `manual`, and gives its delegate's name. */
async function runByHand(namespace, spec = {}) {
  await aim(namespace, { paris: {} });
  await root.elect(namespace, "web", { ...inPool("manual"), ...spec });
  const { metadata } = await report(namespace, "Running", RUNNING);
  await root.untilReady(namespace, "web");
  return metadata.name;
}

test("a pod that fits nowhere says why, and waits in a target with no nodes until that scales up", async () => {
  await aim("zero", { paris: priced("1"), lyon: priced("2") });
  await root.elect("zero", "web", inPool("grown"));
  const reasons = /no target fits. target-lyon.zero: no nodes available.*; target-paris.zero: 0\/3 nodes are available/;
  await untilEvent("zero", "Pod/web", "FailedScheduling", reasons);
  await untilPod("zero", "web", { status: { phase: "Pending", conditions: [{ reason: "NoTargetFits" }] } });
  const waiting = await delegateIn(lyon, "zero");
  expect(waiting.status.conditions).toMatchObject([{ reason: "Unschedulable" }]);
  await untilReadiness(lyon, "zero", "False", "PodNotScheduled");
  expect(await paris.contents("zero")).toEqual(EMPTY);

  await addSimulatedNode(lyon.client, pool("grown"));
  expect((await root.untilReady("zero", "web")).spec.nodeName).toBe("target-lyon.zero");
  expect((await delegateIn(lyon, "zero")).metadata.uid).toBe(waiting.metadata.uid);
});

describe("with nodes in both targets", () => {
  beforeAll(async () => {
    await addSimulatedNode(lyon.client, sized("big", "64", { labels: { disk: "ssd" } }));
    await eventually(async () => {
      const { allocatable } = await lyon.of(clusterSummaries).get(SUMMARY_NAME);
      expect(Number(allocatable.cpu)).toBeGreaterThanOrEqual(64);
    });
  });

  describe.concurrent("placement", () => {
    test.for([
      ["selector", "a nodeSelector that only the dearer target meets", { nodeSelector: { disk: "ssd" } }],
      ["large", "a size that fits the cheaper target's total but none of its nodes", needing("10")],
    ])("%s: a pod with %s goes to the dearer, and leaves nothing behind", async ([namespace, , spec]) => {
      await aim(namespace, { paris: priced("1"), lyon: priced("2") });
      expect(await land(namespace, "web", spec)).toBe("lyon");
      expect(await paris.contents(namespace)).toEqual(EMPTY);
    });

    test("the constraints annotation chooses among virtual nodes, and a bad one is refused at admission", async () => {
      await aim("choice", { paris: priced("1"), lyon: priced("2") });
      const wanting = (text) => ({ [CONSTRAINTS_ANNOTATION]: text });
      expect(await land("choice", "web", {}, wanting("nodeSelector: {city: lyon}"))).toBe("lyon");
      const metadata = { name: "bad", annotations: { [ELECT_ANNOTATION]: "", ...wanting("nodeSelecter: {}") } };
      await expect(root.of(pods, "choice").create({ metadata, spec: { containers } })).rejects.toThrow(
        /scheduling-constraints.*nodeSelecter/s,
      );
    });

    test("pods fill this cluster first, however dear, and then burst", async () => {
      await aim("burst", { root: priced("9"), paris: priced("1") });
      expect(await land("burst", "first", needing("600m"))).toBe("root");
      expect(await land("burst", "second", needing("600m"))).toBe("paris");
      expect((await root.contents("burst")).delegates).toEqual([expect.stringMatching(/^first-/)]);
    });

    test("the cheapest target wins, and at one price the emptiest", async () => {
      await aim("price", { paris: priced("1"), lyon: priced("2") });
      expect(await land("price", "first", needing("1"))).toBe("paris");
      await root.of(targets, "price").patch("paris", { spec: priced("2") });
      await eventually(async () => {
        const { metadata, status } = await root.of(targets, "price").get("paris");
        expect(status.conditions[0].observedGeneration).toBe(metadata.generation);
      });
      expect(await land("price", "second", needing("1"))).toBe("lyon");
    });

    test("a cordoned target keeps its pods, and takes no more until it is uncordoned", async () => {
      await aim("cordon", { paris: {} });
      await land("cordon", "old");
      await fleet.kubectl(["cordon", "target-paris.cordon"]);
      await untilNodeIsSeen("target-paris.cordon");
      await root.elect("cordon", "new");
      await untilEvent("cordon", "Pod/new", "FailedScheduling", "target-paris.cordon: it is cordoned");
      expect((await delegateIn(paris, "cordon")).metadata.name).toMatch(/^old-/);
      await fleet.kubectl(["uncordon", "target-paris.cordon"]);
      await root.untilReady("cordon", "new");
    });

    test("a pod with a PersistentVolumeClaim stays, and an Event names the claim", async () => {
      await aim("claim", { paris: {} });
      await root.elect("claim", "db", { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "rows" } }] });
      await untilEvent("claim", "Pod/db", "FailedScheduling", "the PersistentVolumeClaim rows cannot move");
      expect(await paris.contents("claim")).toEqual(EMPTY);
    });

    test("a pod that another scheduler binds to a virtual node is offloaded, whoever set the label it chose by", async () => {
      await aim("other", { paris: {} });
      await root.of(nodes).patch("target-paris.other", { metadata: { labels: { team: "other" } } });
      await untilNodeIsSeen("target-paris.other");
      // With no controller manager, the node keeps the taint that it was born with.
      const tolerations = [VIRTUAL_NODE_TAINT, "node.kubernetes.io/not-ready"].map((key) => ({
        key,
        operator: "Exists",
      }));
      const spec = { containers, tolerations, nodeSelector: { city: "paris", team: "other" } };
      await root.of(pods, "other").create({ metadata: { name: "web" }, spec });
      expect((await root.untilReady("other", "web")).spec).toMatchObject({
        schedulerName: "default-scheduler",
        nodeName: "target-paris.other",
      });
      await root.of(pods, "other").delete("web");
      await untilEmpty("other", root, paris);
    });

    test("a pod that reached a virtual node only by tolerating everything sends nothing to the target", async () => {
      await aim("strays", { paris: {} });
      const spec = { containers, nodeName: "target-paris.strays", tolerations: [{ operator: "Exists" }] };
      await root.of(pods, "strays").create({ metadata: { name: "stray" }, spec });
      await untilEvent("strays", "Pod/stray", "NotOffloaded", "does not ask to be offloaded");
      expect(await paris.contents("strays")).toEqual(EMPTY);
      await root.of(pods, "strays").delete("stray");
      await untilEmpty("strays", root);
    });

    test("a DaemonSet's pod on a virtual node is not offloaded, and its deletion completes", async () => {
      await aim("daemons", { paris: {} });
      const ownerReferences = [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "agent", uid: "1", controller: true }];
      const { spec } = await root.of(pods, "daemons").create({
        metadata: { name: "agent", ownerReferences, annotations: { [ELECT_ANNOTATION]: "" } },
        spec: {
          containers,
          tolerations: [{ operator: "Exists" }],
          nodeSelector: { "multicluster.admiralty.io/target-namespace": "daemons" },
        },
      });
      expect(spec.schedulerName).toBe("default-scheduler");
      await untilEvent("daemons", "Pod/agent", "NotOffloaded", "a DaemonSet's pods are not offloaded");
      expect(await paris.contents("daemons")).toEqual(EMPTY);
      await root.of(pods, "daemons").delete("agent");
      await untilEmpty("daemons", root);
    });
  });

  describe.concurrent("delegates", () => {
    test("an elected pod runs in the target with its files, and takes them along when it goes", async () => {
      const node = await pair(root, paris, "files");
      await root.of(configMaps, "files").create({ metadata: { name: "settings" }, data: { colour: "red" } });
      await root.of(secrets, "files").create({ metadata: { name: "keys" }, data: secretData({ key: "swordfish" }) });
      const volumes = [
        { name: "settings", configMap: { name: "settings" } },
        { name: "keys", secret: { secretName: "keys" } },
      ];
      await root.elect("files", "web", { volumes });
      expect((await root.untilReady("files", "web")).spec.nodeName).toBe(node);
      expect(await paris.of(secrets, "files").list()).toMatchObject([{ data: secretData({ key: "swordfish" }) }]);

      await root.of(configMaps, "files").patch("settings", { data: { colour: "blue" } });
      await eventually(async () =>
        expect(await paris.of(configMaps, "files").list()).toMatchObject([{ data: { colour: "blue" } }]),
      );

      await root.of(pods, "files").delete("web");
      await eventually(async () => expect(await root.contents("files")).toEqual({ delegates: [], pods: [] }));
      expect(await paris.contents("files")).toEqual({ delegates: [], pods: [] });
      expect(await paris.of(secrets, "files").list()).toEqual([]);
    });

    test("a pull secret follows its pod, and the target's ConfigMap of the same name is untouched", async () => {
      await aim("names", { paris: {} });
      const metadata = { name: "shared" };
      const theirs = await paris.of(configMaps, "names").create({ metadata, data: { owner: "paris" } });
      await root.of(configMaps, "names").create({ metadata, data: { owner: "root" } });
      const login = {
        type: "kubernetes.io/dockerconfigjson",
        data: secretData({ ".dockerconfigjson": '{"auths":{}}' }),
      };
      await root.of(secrets, "names").create({ metadata, ...login });
      await land("names", "web", {
        imagePullSecrets: [metadata],
        containers: [{ ...containers[0], envFrom: [{ configMapRef: metadata }] }],
      });
      const { spec } = await delegateIn(paris, "names");
      expect(await paris.of(secrets, "names").get(spec.imagePullSecrets[0].name)).toMatchObject(login);
      const copy = await paris.of(configMaps, "names").get(spec.containers[0].envFrom[0].configMapRef.name);
      expect(copy.data).toEqual({ owner: "root" });

      await root.of(pods, "names").delete("web");
      await untilEmpty("names", root, paris);
      expect(await paris.of(configMaps, "names").list()).toMatchObject([theirs]);
    });

    test("edits follow a pod, and one that cannot is named", async () => {
      await aim("edits", { paris: {} });
      await land("edits", "web", {}, { old: "yes" });
      const { uid } = (await delegateIn(paris, "edits")).metadata;
      const { tolerations } = (await root.of(pods, "edits").get("web")).spec;
      const spec = { activeDeadlineSeconds: 600, tolerations: [...tolerations, { key: "spot", operator: "Exists" }] };
      const metadata = { labels: { tier: "gold" }, annotations: { old: null, note: "new" } };
      await root.of(pods, "edits").patch("web", { metadata, spec });
      await fleet.kubectl(["-n", "edits", "set", "image", "pod/web", "main=busybox:2"]);
      await eventually(async () => {
        const delegate = await delegateIn(paris, "edits");
        expect(delegate).toMatchObject({
          metadata: { uid, labels: { tier: "gold" }, annotations: { note: "new" } },
          spec: { ...spec, containers: [{ image: "busybox:2" }] },
        });
        expect(delegate.metadata.annotations).not.toHaveProperty("old");
      });
      const debugging = { spec: { ephemeralContainers: [{ name: "debug", image: "busybox" }] } };
      await root.of(pods, "edits").patch("web", debugging, { subresource: "ephemeralcontainers" });
      await untilEvent("edits", "Pod/web", "NotEdited", "spec.ephemeralContainers");
    });

    test("an image that stayed behind under 0.1.0 restarts nothing now, and the next one follows", async () => {
      await aim("stale", { root: {} });
      await land("stale", "web");
      const [name] = (await root.contents("stale")).delegates;
      const objects = root.of(delegatePods, "stale");
      await objects.patch(name, [
        { op: "remove", path: "/metadata/annotations/clustercontroller.io~1images" },
        { op: "replace", path: "/spec/template/spec/containers/0/image", value: "busybox:old" },
      ]);
      await untilPod("stale", name, { spec: { containers: [{ image: "busybox:old" }] } });
      await root.of(pods, "stale").patch("web", { metadata: { labels: { tier: "gold" } } });
      await untilPod("stale", name, {
        metadata: { labels: { tier: "gold" } },
        spec: { containers: [{ image: "busybox:old" }] },
      });
      await fleet.kubectl(["-n", "stale", "set", "image", "pod/web", "main=busybox:2"]);
      await untilPod("stale", name, { spec: { containers: [{ image: "busybox:2" }] } });
    });

    test("a pod with matchLabelKeys runs, though its own API server has merged them", async () => {
      await aim("merged", { paris: {} });
      await land("merged", "first");
      const term = { topologyKey: "kubernetes.io/hostname", labelSelector: {}, matchLabelKeys: ["hash"] };
      const spec = {
        containers,
        topologySpreadConstraints: [{ ...term, maxSkew: 1, whenUnsatisfiable: "ScheduleAnyway" }],
        affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } },
      };
      const metadata = { name: "web", labels: { hash: "abc" }, annotations: { [ELECT_ANNOTATION]: "" } };
      await root.of(pods, "merged").create({ metadata, spec });
      await root.untilReady("merged", "web");
    });

    test("the target's Events and a container's reason to wait come back, with the source's names", async () => {
      await runByHand("events", { volumes: [{ name: "settings", configMap: { name: "settings" } }] });
      const { metadata, spec } = await delegateIn(paris, "events");
      const { name, namespace, uid } = metadata;
      const message = `${name}: configmap "${spec.volumes[0].configMap.name}" not found`;
      const involvedObject = { kind: "Pod", name, namespace, uid };
      const body = { metadata: { name: "mount" }, involvedObject, type: "Warning", reason: "FailedMount", message };
      await paris.client.json({ method: "POST", path: "/api/v1/namespaces/events/events", body });
      const told = 'web: configmap "settings" not found';
      await untilEvent("events", "Pod/web", "FailedMount", told);
      await report("events", "Running", { state: { waiting: { message } } });
      await untilPod("events", "web", { status: { containerStatuses: [{ state: { waiting: { message: told } } }] } });
    });

    test("address, readiness, restarts and exit codes flow back", async () => {
      await runByHand("status", { restartPolicy: "OnFailure" });
      await untilPod("status", "web", { status: { phase: "Running", podIP: "10.9.8.7" } });
      await untilReadiness(paris, "status", "True", "PodReady");
      const crashed = {
        restartCount: 3,
        state: { waiting: { reason: "CrashLoopBackOff" } },
        lastState: exited(7).state,
      };
      await report("status", "Running", crashed);
      await untilPod("status", "web", { status: { containerStatuses: [crashed] } });
      expect(isReady(await root.of(pods, "status").get("web"))).toBe(false);
      await untilReadiness(paris, "status", "False", "PodNotReady");
      await report("status", "Succeeded", exited(0));
      await untilReadiness(paris, "status", "False", "PodSucceeded");
      await untilPod("status", "web", { status: { phase: "Succeeded", containerStatuses: [exited(0)] } });
    });

    test("a finished pod keeps its exit code when the target clears its delegate away", async () => {
      const name = await runByHand("done", { restartPolicy: "Never" });
      await report("done", "Failed", exited(42));
      const failed = { status: { phase: "Failed", containerStatuses: [exited(42)] } };
      await untilPod("done", "web", failed);
      await untilReadiness(paris, "done", "False", "PodFailed");
      await paris.of(pods, "done").delete(name);
      await paris.of(delegatePods, "done").delete(name);
      await untilEmpty("done", paris);
      await untilPod("done", "web", failed);
      await root.of(pods, "done").delete("web");
      await untilEmpty("done", root, paris);
    });

    test("a deleted pod stays until its delegate has had the same grace and stopped", async () => {
      const name = await runByHand("grace");
      await root.of(pods, "grace").delete("web", { gracePeriodSeconds: 77 });
      await eventually(async () =>
        expect((await delegateIn(paris, "grace")).metadata.deletionGracePeriodSeconds).toBe(77),
      );
      await report("grace", "Running", { state: { running: {} } });
      await untilPod("grace", "web", { status: { phase: "Running", containerStatuses: [{ ready: false }] } });
      await paris.of(pods, "grace").delete(name, { gracePeriodSeconds: 0 });
      await untilEmpty("grace", root, paris);
    });

    test("a delegate deleted in the target takes its pod along, once it has stopped", async () => {
      const name = await runByHand("evict");
      await paris.of(pods, "evict").delete(name);
      await untilEvent("evict", "Pod/web", "Evicted", "the target is deleting its delegate");
      await report("evict", "Running", { state: { running: {} } });
      await untilPod("evict", "web", {
        metadata: { deletionGracePeriodSeconds: 30 },
        status: { containerStatuses: [{ ready: false }] },
      });
      await paris.of(pods, "evict").delete(name, { gracePeriodSeconds: 0 });
      await untilEmpty("evict", root, paris);
    });
  });

  describe("while lyon's daemon is down", () => {
    /** By namespace, the finalizers that its Target is left with. */
    const STRIPPED = { vanished: [], lingering: ["example.com/audit"] };
    let survivor;
    beforeAll(async () => {
      await Promise.all([aim("idle", { paris: {} }), aim("gone", { lyon: {} }), aim("outage", { lyon: {} })]);
      await root.of(configMaps, "idle").create({ metadata: { name: "settings" }, data: { colour: "red" } });
      await land("idle", "web", { volumes: [{ name: "settings", configMap: { name: "settings" } }] });
      await Promise.all([land("gone", "web"), land("outage", "web")]);
      await Promise.all(Object.keys(STRIPPED).map((name) => aim(name, { root: {} }).then(() => land(name, "web"))));
      survivor = await delegateIn(lyon, "outage");
      await fleet.daemon("lyon").stop();
    });

    test("idle pods cause no writes, though they are all looked at again", async () => {
      // The API servers' own counts include writes that change nothing.
      const writes = async (name) =>
        (await fleet.controlPlane(name).kubectl(["get", "--raw", "/metrics"]))
          .split("\n")
          .filter((line) => /^apiserver_request_total.*"(delegate)?pods".*"(POST|PUT|PATCH|APPLY)"/.test(line));
      const renewal = async () => (await root.of(leases, "kube-node-lease").get("target-paris.idle")).spec.renewTime;
      const before = await Promise.all(["root", "paris"].map(writes));
      expect(before.map((lines) => lines.length)).not.toContain(0);
      await root.of(targets, "idle").patch("paris", { spec: priced("3") });
      const renewed = await renewal();
      await eventually(async () => expect(await renewal()).not.toBe(renewed));
      expect(await Promise.all(["root", "paris"].map(writes))).toEqual(before);
    });

    test("deleting its Target releases the pods, and says what may be left", async () => {
      await root.of(targets, "gone").delete("lyon");
      await untilEvent("gone", "Target/lyon", "DelegatesLeft", "DelegatePods of 1 pod(s) may be left in the target");
      await untilEmpty("gone", root);
      await eventually(async () => expect(await root.of(targets, "gone").list()).toEqual([]));
      expect(await root.of(nodes).get("target-lyon.gone")).toBeUndefined();
    });

    test("with the root's down too, only elected pods in enabled namespaces are refused", async () => {
      await untilNodeIs(false, "target-lyon.outage");
      await fleet.daemon("root").stop();
      await root.of(namespaces).create({ metadata: { name: "plain" } });
      await root.of(serviceAccounts, "plain").create({ metadata: { name: "default" } });
      const create = (namespace, annotations) =>
        root.of(pods, namespace).create({ metadata: { name: "late", annotations }, spec: { containers } });
      await expect(create("outage", { [ELECT_ANNOTATION]: "" })).rejects.toThrow("failed calling webhook");
      await create("outage", {});
      await create("plain", { [ELECT_ANNOTATION]: "" });
    });

    test("Targets that lose their finalizer meanwhile still take their delegates, pods and nodes along", async () => {
      for (const [namespace, finalizers] of Object.entries(STRIPPED)) {
        await root.of(targets, namespace).patch("root", { metadata: { finalizers } });
        await root.of(targets, namespace).delete("root");
      }
      await Promise.all([fleet.daemon("root").start(), fleet.daemon("lyon").start()]);
      for (const namespace of Object.keys(STRIPPED)) {
        await untilEmpty(namespace, root);
        await eventually(async () => expect(await root.of(nodes).get(`target-root.${namespace}`)).toBeUndefined());
      }
    });

    test("the other delegates outlive it all", async () => {
      await untilNodeIs(true, "target-lyon.outage");
      expect(await land("outage", "next")).toBe("lyon");
      expect((await root.untilReady("outage", "web")).metadata.deletionTimestamp).toBeUndefined();
      expect((await lyon.of(pods, "outage").get(survivor.metadata.name)).metadata).toEqual(survivor.metadata);
    });
  });
});

import { expect, test } from "vitest";
import { DELEGATE_LABEL } from "../../../src/api/delegate-pod.ts";
import { PEER_LABEL } from "../../../src/api/peering.ts";
import { APPLIED_ANNOTATION, editOf, withApplied } from "../../../src/offload/target/edits.ts";
import { podFor } from "../../../src/offload/target/vetting.ts";
import { inPod } from "../templates.ts";

const delegateOf = (template) => ({ metadata: { name: "web-0123456789", uid: "1" }, spec: { template } });
const started = (template, allowance = {}) => withApplied(podFor(delegateOf(template), allowance), template);
const renewed = (template) => ({ spec: { ...template.spec, containers: [{ name: "main", image: "busybox:2" }] } });
const RECORD = { [APPLIED_ANNOTATION]: expect.any(String) };

test.for([
  // At the start, on the pod now, asked for, written, withheld
  [undefined, undefined, "a", "a", false],
  ["a", "a", "b", "b", false],
  ["a", "a", undefined, null, false],
  ["a", "target's", "a", undefined, false],
  ["a", "target's", "b", undefined, true],
  ["a", "target's", undefined, undefined, true],
  ["a", undefined, "b", undefined, true],
  ["a", undefined, undefined, undefined, false],
  [undefined, "target's", "a", undefined, true],
  [undefined, "target's", undefined, undefined, false],
])("a key that began as %s, is %s and is asked to be %s gets %s", ([first, now, asked, written, isWithheld]) => {
  for (const field of ["labels", "annotations"]) {
    const having = (key) => ({ ...inPod(), [field]: key ? { key } : {} });
    const pod = started(having(first));
    delete pod.metadata[field].key;
    Object.assign(pod.metadata[field], having(now)[field]);
    const { patch, withheld } = editOf(pod, delegateOf(having(asked)), {});
    expect([patch?.metadata?.[field]?.key, withheld.length > 0]).toEqual([written, isWithheld]);
  }
});

test("a source does not come to own a label by agreeing with the target", () => {
  const pod = started(inPod());
  pod.metadata.labels.quarantine = "yes";
  expect(editOf(pod, delegateOf({ ...inPod(), labels: { quarantine: "yes" } }), {}).patch).toBeUndefined();
});

test("the daemon's own labels and its record cannot be edited", () => {
  const labels = { [PEER_LABEL]: "other", [DELEGATE_LABEL]: "other" };
  const template = { ...inPod(), labels, annotations: { [APPLIED_ANNOTATION]: "{}" } };
  for (const allowance of [{}, { peer: "austin" }])
    expect(editOf(started(inPod(), allowance), delegateOf(template), allowance).patch).toBeUndefined();
  expect(started(template).metadata.annotations).toEqual(started(inPod()).metadata.annotations);
});

const appArmor = { "container.apparmor.security.beta.kubernetes.io/main": "unconfined" };
const robot = inPod({ serviceAccountName: "robot" });

test.for([
  ["AppArmor", inPod(), {}, { ...inPod(), annotations: appArmor }, "apparmor"],
  ["a host's namespace", inPod(), {}, inPod({ hostPID: true }), "only labels"],
  ["an account no longer listed", robot, { serviceAccounts: ["robot"] }, renewed(robot), "service account robot"],
  ["a token no longer listed", inPod(), { serviceAccounts: ["default"] }, renewed(inPod()), "service account default"],
])("an edit is refused for %s", ([, first, allowedThen, edited, cause]) => {
  expect(() => editOf(started(first, allowedThen), delegateOf(edited), {})).toThrow(cause);
});

test("a pod of 0.1.0 only gains a record, and takes no edit if its template hides its privileges", () => {
  const pod = podFor(delegateOf(inPod({ hostPID: true })), { podSecurity: "privileged" });
  const { patch } = editOf(pod, delegateOf(inPod()), {});
  expect(patch).toEqual({ metadata: { annotations: RECORD } });
  Object.assign(pod.metadata, patch.metadata);
  expect(() => editOf(pod, delegateOf(renewed(inPod())), {})).toThrow("only labels");
});

test("what the target's admission added stays: a sidecar, a toleration and a shorter deadline", () => {
  const pod = started(inPod());
  const sidecar = { name: "mesh", image: "mesh" };
  pod.spec.containers.push(sidecar);
  Object.assign(pod.spec, { activeDeadlineSeconds: 60, tolerations: [{ key: "theirs" }] });
  const edited = renewed(inPod({ activeDeadlineSeconds: 600, tolerations: [{ key: "ours" }] }));
  expect(editOf(pod, delegateOf(edited), {}).patch).toEqual({
    metadata: { annotations: RECORD },
    spec: { containers: [...edited.spec.containers, sidecar], tolerations: [{ key: "theirs" }, { key: "ours" }] },
  });
});

import { expect, onTestFinished } from "vitest";
import { leases } from "../../src/api/lease.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { type ElectionOptions, lead } from "../../src/kube/lease.ts";
import { aborted, systemClock } from "../../src/runtime/clock.ts";
import { log, test } from "./fixtures.ts";

/** So long that whatever happens within a test was not the Lease running out. */
const UNENDING = { leaseMs: 600_000, retryMs: 50 };
const SHORT = { leaseMs: 3000, renewMs: 1500, retryMs: 50 };

type Options = Pick<ElectionOptions, "client" | "namespace" | "identity"> & Partial<ElectionOptions>;

/** Stands for leader, and writes `+identity` and `-identity` to the story as its work starts and ends. */
function stand(story: string[], options: Options, windDown = async () => {}) {
  const controller = new AbortController();
  const { signal } = controller;
  const client = new KubeClient(options.client.connection, { signal });
  const done = lead(
    { name: "leader", clock: systemClock, log, signal, ...UNENDING, ...options, client },
    async (term) => {
      story.push(`+${options.identity}`);
      await aborted(term);
      await windDown();
      story.push(`-${options.identity}`);
      term.throwIfAborted();
    },
  );
  const stop = () => {
    controller.abort();
    return done;
  };
  onTestFinished(stop);
  return stop;
}

test("of candidates that start together one leads, and each hands over as it stops", async ({ direct, namespace }) => {
  const story: string[] = [];
  const stops = ["0", "1", "2"].map((identity) => stand(story, { client: direct, namespace, identity }));
  for (let term = 0; term < 3; term++) {
    await expect.poll(() => story.length).toBe(2 * term + 1);
    await stops[Number(story.at(-1))]?.();
  }
  expect(story.join("")).toMatch(/^(\+(\d)-\2){3}$/);
  const lease = await direct.resource(leases, namespace).get("leader");
  expect(lease?.spec).toMatchObject({ holderIdentity: "", leaseTransitions: 2 });
});

test("a leader holds the Lease until its work has ended, even against its own name", async ({
  direct,
  client,
  proxy,
  namespace,
}) => {
  const story: string[] = [];
  const windDown = () => expect.poll(() => proxy.requests.length).toBeGreaterThan(5);
  const stop = stand(story, { client: direct, namespace, identity: "a" }, windDown);
  await expect.poll(() => story).toEqual(["+a"]);
  stand(story, { client, namespace, identity: "a" });
  await stop();
  await expect.poll(() => story).toEqual(["+a", "-a", "+a"]);
});

test("a leader that is cut off stops before a standby starts, whatever their wall clocks say", async ({
  direct,
  client,
  proxy,
  namespace,
}) => {
  const story: string[] = [];
  stand(story, { client, namespace, identity: "a", ...SHORT });
  await expect.poll(() => story).toEqual(["+a"]);
  const clock = { ...systemClock, wallMs: () => Date.now() + 86_400_000 };
  const stopB = stand(story, { client: direct, namespace, identity: "b", clock });
  proxy.inject("hang", { times: Number.POSITIVE_INFINITY });
  await expect.poll(() => story).toEqual(["+a", "-a", "+b"]);
  proxy.heal();
  await stopB();
  await expect.poll(() => story).toEqual(["+a", "-a", "+b", "-b", "+a"]);
});

test("a leader that was paused past its deadline stops on waking", async ({ direct, namespace }) => {
  const story: string[] = [];
  stand(story, { client: direct, namespace, identity: "a", ...SHORT });
  await expect.poll(() => story).toEqual(["+a"]);
  // Blocks the whole thread, as SIGSTOP would.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SHORT.renewMs);
  await expect.poll(() => story).toEqual(["+a", "-a", "+a"]);
});

test("a lost answer to a claim or a renewal costs no term", async ({ client, proxy, namespace }) => {
  const story: string[] = [];
  proxy.inject("lose-answer", { when: ({ method }) => method !== "GET", times: 3 });
  const stop = stand(story, { client, namespace, identity: "a" });
  await expect.poll(() => story).toEqual(["+a"]);
  proxy.inject("lose-answer");
  const before = proxy.requests.length;
  await expect.poll(() => proxy.requests.length).toBeGreaterThan(before + 4);
  expect(story).toEqual(["+a"]);
  await stop();
});

test("a leader whose Lease was taken stops, and leaves the Lease to its new holder", async ({ direct, namespace }) => {
  const story: string[] = [];
  const objects = direct.resource(leases, namespace);
  const stop = stand(story, { client: direct, namespace, identity: "a" });
  await expect.poll(() => story).toEqual(["+a"]);
  await objects.patch("leader", { spec: { holderIdentity: "b" } });
  await expect.poll(() => story).toEqual(["+a", "-a"]);
  await stop();
  expect((await objects.get("leader"))?.spec?.holderIdentity).toBe("b");
});

test("deleting the Lease does not make two leaders", async ({ direct, client, proxy, namespace }) => {
  const story: string[] = [];
  stand(story, { client: direct, namespace, identity: "a", leaseMs: 600_000, retryMs: 500 });
  await expect.poll(() => story).toEqual(["+a"]);
  stand(story, { client, namespace, identity: "b" });
  await expect.poll(() => proxy.requests.length).toBeGreaterThan(1);
  await direct.resource(leases, namespace).delete("leader");
  await expect.poll(() => story).toEqual(["+a", "-a", "+a"]);
});

test("work that throws releases the Lease, and the error comes out", async ({ direct, namespace, running }) => {
  const options = { client: direct, namespace, name: "leader", identity: "a", clock: systemClock, log };
  await expect(lead({ ...options, signal: running }, () => Promise.reject(new Error("broken")))).rejects.toThrow(
    "broken",
  );
  expect((await direct.resource(leases, namespace).get("leader"))?.spec?.holderIdentity).toBe("");
});

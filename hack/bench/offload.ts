import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { run } from "../../src/playground/child.ts";
import { sleep, systemClock } from "../../src/runtime/clock.ts";
import type { Benchmark, Context, Row } from "./benchmark.ts";
import { OffloadPair } from "./offload-pair.ts";
import { interleave, summarize } from "./statistics.ts";

const WITH_NODES = fileURLToPath(new URL("../nodes/run", import.meta.url));
const MAIN = fileURLToPath(new URL("main.ts", import.meta.url));
/** The pods stay until the end, and a node takes 110. */
const MAX_ROUNDS = 50;
const MAX_WARM_UP = 2;
/** A kubelet looks at its containers once a second. A random pause keeps the samples from falling in step with that. */
const RELIST_MS = 1000;

export const offload: Benchmark = {
  title: "from creating a pod to seeing it Running, on real kubelets",
  run: (context) => (process.env.NODES_DIR ? measure(context, process.env.NODES_DIR) : measureAmongNodes(context)),
};

/** Real nodes live in namespaces of their own, so this benchmark starts itself again in there. */
async function measureAmongNodes({ dir, rounds, warmUp, signal, say }: Context): Promise<Row[]> {
  if (process.getuid?.() !== 0) throw new Error("offload runs real kubelets, which need root; run it as root");
  say("Starting two clusters with real nodes, and measuring there.");
  const json = join(dir, "report.json");
  const settings = [`--rounds=${rounds}`, `--warm-up=${warmUp}`, `--json=${json}`];
  const command = [WITH_NODES, process.execPath, ...process.execArgv, MAIN, "offload", ...settings];
  const { code, stderr } = await run(command, { env: process.env, signal });
  if (code !== 0) throw new Error(`offload failed among the real nodes:\n${stderr.trimEnd()}`);
  return JSON.parse(await readFile(json, "utf8")).benchmarks.offload[offload.title];
}

async function measure(context: Context, nodesDir: string): Promise<Row[]> {
  const [source, target] = [join(nodesDir, "cluster1", "kubeconfig"), join(nodesDir, "cluster2", "kubeconfig")];
  const pair = await OffloadPair.launch(context, { source, target });
  const pause = (): Promise<unknown> => sleep(systemClock, Math.random() * RELIST_MS, context.signal);
  const contenders = {
    offloaded: () => pause().then(() => pair.offloaded(1)),
    local: () => pause().then(() => pair.direct(pair.source, 1)),
  };
  await interleave(Math.min(context.warmUp, MAX_WARM_UP), contenders);
  const samples = await interleave(Math.min(context.rounds, MAX_ROUNDS), contenders);
  const [offloadedMs, localMs] = [summarize(samples.offloaded), summarize(samples.local)];
  return [{ samples: samples.local.length, offloadedMs, localMs, ratio: offloadedMs.median / localMs.median }];
}

import { pino } from "pino";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import { runSimulatedWorkloads } from "../../src/playground/simulated-workloads.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import type { TestControlPlane } from "./control-planes.ts";

/** Marks each Deployment as rolled out and each Job as complete, as the playground does. Gives a way to stop that. */
export function simulateWorkloads({ kubeconfig }: TestControlPlane): () => Promise<void> {
  const stop = new AbortController();
  const client = new KubeClient(loadKubeconfig({ path: kubeconfig }));
  const runtime = { clock: systemClock, log: pino({ level: "silent" }), signal: stop.signal, random: Math.random };
  const running = runSimulatedWorkloads(client, runtime);
  return async () => {
    stop.abort();
    await running;
    client.close();
  };
}

import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { inClusterConnection, loadKubeconfig } from "../kube/credentials.ts";
import { ensureNamespace } from "../kube/namespace.ts";
import { FatalError, UsageError } from "../runtime/errors.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Troubles } from "../runtime/troubles.ts";
import type { Embedding } from "./embedding.ts";
import { runAlone } from "./leadership/alone.ts";
import { runReplica } from "./leadership/election.ts";
import type { DaemonOptions } from "./options.ts";
import type { Phase } from "./phase.ts";
import { serve } from "./serve.ts";

/** Runs a daemon until the signal aborts. It throws only what waiting cannot mend. */
export async function runUntilStopped(
  options: DaemonOptions,
  runtime: Runtime,
  embedding: Embedding = {},
): Promise<void> {
  let phase: Phase = "starting";
  const onPhase = (next: Phase): void => {
    if (next === phase || phase === "stopping") return;
    phase = next;
    embedding.onPhase?.(next);
  };
  runtime.signal.addEventListener("abort", () => onPhase("stopping"), { once: true });
  const troubles = new Troubles(runtime.clock);
  const monitoring =
    options.metrics &&
    (await (
      await import("./monitoring/endpoint.ts")
    ).serveMonitoring(options.metrics, options, { ...runtime, troubles }, () => phase));
  try {
    await run(options, { ...runtime, troubles, meter: monitoring?.meter }, { ...embedding, onPhase });
  } finally {
    monitoring?.close();
  }
}

async function run(options: DaemonOptions, runtime: Runtime, embedding: Embedding): Promise<void> {
  const connection = connectionOf(options, runtime);
  const client = connection && new KubeClient(connection, { clock: runtime.clock, random: runtime.random });
  try {
    if (client) {
      const starting = new KubeClient(client.connection, runtime);
      await keepTrying("use the Kubernetes API", runtime, () => ensureNamespace(starting, options.namespace));
    }
    const work = (signal: AbortSignal): Promise<void> => {
      embedding.onPhase?.("starting");
      signal.addEventListener("abort", () => embedding.onPhase?.(runtime.signal.aborted ? "stopping" : "starting"));
      return serve(options, connection, { ...runtime, signal }, { ...embedding, shutdown: runtime.signal });
    };
    if (client && options.leaderElection) {
      await runReplica({ options, client, onStandby: () => embedding.onPhase?.("standby") }, runtime, work);
    } else {
      await runAlone(options, client, runtime, work);
    }
  } catch (error) {
    const wasInterrupted = runtime.signal.aborted && !(error instanceof FatalError || error instanceof UsageError);
    if (!wasInterrupted) throw error;
  } finally {
    client?.close();
  }
}

function connectionOf({ kube }: DaemonOptions, { clock }: Runtime): Connection | undefined {
  if (!kube) return undefined;
  return kube.path === undefined
    ? inClusterConnection()
    : loadKubeconfig({ path: kube.path, context: kube.context }, clock);
}

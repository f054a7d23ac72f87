import { COMMAND_PHASES } from "../../api/cluster-controller.ts";
import { RESULT_STATES } from "../../api/result.ts";
import { groupBy } from "../../runtime/collections.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Outline } from "./outline.ts";
import type { CommandStore } from "./ports.ts";
import type { Run } from "./run.ts";

/** What an origin reports of its commands. */
export class OriginMetrics {
  readonly #runtime: Runtime;
  readonly #beganAtMs = new WeakMap<Run, number>();

  constructor(runtime: Runtime, store: CommandStore) {
    this.#runtime = runtime;
    // Prometheus sees no increase in a counter that begins at 1.
    for (const state of RESULT_STATES) runtime.meter?.count("command_results_total", { state }, 0);
    runtime.meter?.count("writes_expired_total", {}, 0);
    runtime.meter?.sample("commands", runtime.signal, () => {
      const byPhase = groupBy(store.all(), ({ phase }): string => phase ?? "Running");
      return COMMAND_PHASES.map((phase) => [{ phase }, byPhase.get(phase)?.length ?? 0]);
    });
  }

  began(run: Run): void {
    this.#beganAtMs.set(run, this.#runtime.clock.monotonicMs());
  }

  /** Call it once the final status is stored. */
  finished(run: Run, { phase }: Outline): void {
    const { clock, meter } = this.#runtime;
    const beganAtMs = this.#beganAtMs.get(run);
    if (!meter || beganAtMs === undefined || phase === undefined) return;
    const kind = run.plan.writes ? "write" : "read";
    meter.time("command_duration_seconds", { kind, phase }, clock.monotonicMs() - beganAtMs);
    for (const [state, results] of groupBy(run.results.byCluster.values(), (result) => result.state)) {
      meter.count("command_results_total", { state }, results.length);
      if (state === "Expired" && run.changesSomething) meter.count("writes_expired_total", {}, results.length);
    }
  }
}

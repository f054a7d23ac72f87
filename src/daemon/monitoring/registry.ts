import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { entry } from "../../runtime/collections.ts";
import { METRIC_PREFIX, METRICS, type Meter } from "../../runtime/meter.ts";

/** From one fast cluster to a command that waited out its default deadline. */
const BUCKETS_SECONDS = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600];

type Labels = Record<string, string>;
type Read = () => Iterable<readonly [Labels, number]>;

/** One daemon's metrics, for Prometheus. */
export class PrometheusMeter implements Meter {
  readonly registry = new Registry();
  readonly #counters = new Map<string, Counter>();
  readonly #histograms = new Map<string, Histogram>();
  readonly #readers = new Map<string, Set<Read>>();

  constructor() {
    for (const [name, { type, labels, help }] of Object.entries(METRICS)) {
      const config = { name: METRIC_PREFIX + name, help, labelNames: [...labels], registers: [this.registry] };
      if (type === "counter") this.#counters.set(name, new Counter(config));
      else if (type === "histogram") this.#histograms.set(name, new Histogram({ ...config, buckets: BUCKETS_SECONDS }));
      else {
        const gauge: Gauge = new Gauge({ ...config, collect: () => this.#collect(name, gauge) });
      }
    }
    // The default of 10 ms would wake an idle daemon a hundred times a second.
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 200 });
    // These gauges end in _total, which Prometheus keeps for counters. Their twins by type say the same.
    for (const what of ["handles", "requests", "resources"]) {
      this.registry.removeSingleMetric(`nodejs_active_${what}_total`);
    }
  }

  count(name: string, labels: Labels, amount = 1): void {
    this.#counters.get(name)?.inc(labels, amount);
  }

  time(name: string, labels: Labels, durationMs: number): void {
    this.#histograms.get(name)?.observe(labels, durationMs / 1000);
  }

  sample(name: string, signal: AbortSignal, read: Read): void {
    if (signal.aborted) return;
    const readers = entry(this.#readers, name, () => new Set()).add(read);
    signal.addEventListener("abort", () => readers.delete(read), { once: true });
  }

  /** A gauge that nothing reads, as on a standby, has no value rather than 0. */
  #collect(name: string, gauge: Gauge): void {
    gauge.reset();
    gauge.remove({});
    for (const read of this.#readers.get(name) ?? []) for (const [labels, value] of read()) gauge.inc(labels, value);
  }
}

import { ROOT } from "../../src/api/cluster.ts";
import { RETRY_ANNOTATION } from "../../src/api/cluster-controller.ts";
import type { Result } from "../../src/api/result.ts";
import type { Perform } from "../../src/commands/executor/executor.ts";
import { entry } from "../../src/runtime/collections.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

/** A ClusterController, as its author knows it. */
interface Order {
  name: string;
  origin: Site;
  createdTurn: number;
  /** Every cluster that it has ever selected, and those that it does now. */
  everSelected: Set<string>;
  selected: string[];
  /** It was suspended, retried or reselected, so that later writes may pass it. */
  mayBeLate: boolean;
  retries: number;
  latest?: Write;
}

/** One request of an order. An edit to the URL makes another. */
interface Write {
  url: string;
  order: Order;
  turn: number;
}

interface Execution {
  write: Write;
  key: string;
  state: "Succeeded" | "Failed";
}

/** Plays the users, who ask for writes, and the clusters' APIs, which see what really ran. It compares the two. */
export class Writes {
  readonly #world: World;
  readonly #orders: Order[] = [];
  readonly #byUrl = new Map<string, Write>();
  readonly #executions = new Map<string, Execution[]>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Creates a command, and perhaps changes its mind about it soon after. */
  issue(origin: Site, names: readonly string[]): void {
    const { dice, timeline } = this.#world;
    const select = () => [...new Set([dice.pick(names), ...names.filter(() => dice.chance(0.4))])];
    const order = this.#create(origin, select(), {
      // A cluster that moves out of a lower origin's subtree leaves it waiting until the deadline.
      deadlineSeconds: origin.name !== ROOT || dice.chance(0.4) ? dice.spread(2, 120) : 3600,
      whenOffline: dice.chance(0.2) ? "Skip" : "Wait",
    });
    const { name } = order;
    const { objects } = origin;
    const afterthoughts = {
      delete: () => objects.delete(name),
      edit: () => objects.edit(name, { url: this.#newWrite(order) }),
      suspend: () => {
        order.mayBeLate = true;
        objects.edit(name, { suspend: true });
        timeline.after(dice.spread(100, 30_000), () => objects.get(name) && objects.edit(name, { suspend: false }));
      },
      retry: () => {
        order.mayBeLate = true;
        objects.annotate(name, RETRY_ANNOTATION, String(++order.retries));
      },
      reselect: () => {
        order.mayBeLate = true;
        order.selected = select();
        for (const cluster of order.selected) order.everSelected.add(cluster);
        objects.edit(name, { clusterSelector: order.selected.join() });
      },
    };
    for (let count = 0; count < 3 && dice.chance(0.45); count++) {
      const [what, act] = dice.pick(Object.entries(afterthoughts));
      timeline.after(dice.spread(10, 30_000), () => {
        if (!objects.get(name)) return;
        act();
        this.#world.trace?.("user", `${what} ${name} ${JSON.stringify(objects.get(name)?.spec ?? {})}`);
      });
    }
  }

  /** Returns the function that tells which of these clusters have not yet run it. */
  probe(origin: Site, names: string[]): () => string[] {
    const { latest } = this.#create(origin, names, {});
    return () => names.filter((name) => this.#executionsOf(latest, name).length === 0);
  }

  performAt({ name: cluster, process }: Site): Perform {
    const { dice } = this.#world;
    return async ({ url }, key) => {
      const execution: Execution = {
        write: this.#byUrl.get(url),
        key,
        state: dice.chance(0.1) ? "Failed" : "Succeeded",
      };
      this.#world.trace?.(cluster, `RUNS ${url} (${key.slice(0, 6)}): ${execution.state}`);
      this.#checkExecution(cluster, execution);
      this.#executions.get(cluster).push(execution);
      await process.sleep(dice.spread(5, 3000));
      return { state: execution.state, code: execution.state === "Failed" ? 500 : 200, body: url };
    };
  }

  /** Why some command is not finished, with a result for each cluster that it selects. */
  unrest(): string | undefined {
    for (const { name, origin, selected, retries } of this.#orders) {
      const object = origin.objects.get(name);
      if (!object) continue;
      const { status, metadata } = object;
      if (status?.observedGeneration !== metadata.generation || Number(status.run?.retry ?? 0) !== retries) {
        return `the status of ${name} is out of date`;
      }
      const missing = selected.filter((cluster) => !status.results?.[cluster]);
      if (missing.length > 0 || status.pending > 0) return `${name} has no result for ${missing}`;
    }
    return undefined;
  }

  /** Call it once all is at rest. Returns the state of each result. */
  checkResults(): string[] {
    return this.#orders.flatMap(({ name, origin, latest }) => {
      const results = origin.objects.get(name)?.status.results ?? {};
      for (const [cluster, result] of Object.entries(results)) this.#checkResult(latest, cluster, result);
      return Object.values(results).map(({ state }) => state);
    });
  }

  #create(origin: Site, selected: string[], options: object): Order {
    const name = `w${this.#orders.length}`;
    const everSelected = new Set(selected);
    const order = { name, origin, createdTurn: this.#byUrl.size, selected, everSelected, mayBeLate: false, retries: 0 };
    this.#orders.push(order);
    const spec = { method: "POST", url: this.#newWrite(order), clusterSelector: selected.join(), ...options } as const;
    this.#world.trace?.("user", `create ${name} at ${origin.name} ${JSON.stringify(spec)}`);
    origin.objects.create(name, spec);
    return order;
  }

  #newWrite(order: Order): string {
    const turn = this.#byUrl.size;
    order.latest = { url: `/${order.name}/${turn}`, order, turn };
    this.#byUrl.set(order.latest.url, order.latest);
    return order.latest.url;
  }

  #executionsOf(write: Write, cluster: string): Execution[] {
    return this.#executions.get(cluster)?.filter((execution) => execution.write === write) ?? [];
  }

  #checkExecution(cluster: string, { write, key }: Execution): void {
    const { order, url, turn } = write;
    if (!order.everSelected.has(cluster)) this.#world.violate(`not selected: ${url} ran on ${cluster}`);

    const earlier = this.#executionsOf(write, cluster);
    if (earlier.length > order.retries || earlier.some((other) => other.state !== "Failed" || other.key === key)) {
      this.#world.violate(`ran twice: ${url} on ${cluster}`);
    }

    // An edit may keep the place that its object had, so against other objects only its creation counts.
    const passedBy = entry(this.#executions, cluster, () => []).find(({ write: other }) =>
      other.order === order
        ? other.turn > turn
        : other.order.origin === order.origin && other.order.createdTurn > turn && !order.mayBeLate,
    );
    if (passedBy) this.#world.violate(`out of order: ${url} ran on ${cluster} after ${passedBy.write.url}`);
  }

  #checkResult(write: Write, cluster: string, { state, code, body, attempt = 0 }: Result): void {
    if (state === "Unknown") return;
    const executions = this.#executionsOf(write, cluster);
    const last = executions.at(-1);
    // A result without a code is the origin's own word that this attempt did not run.
    const isTrue =
      code === undefined
        ? state !== "Succeeded" &&
          executions.every(({ state, key }) => state === "Failed" && Number(key.split("-")[1] ?? 0) < attempt)
        : last?.state === state && body === write.url;
    if (isTrue) return;
    this.#world.violate(
      `untrue result: ${write.url} on ${cluster} is ${state}, but ${last?.state ?? "never ran"} there`,
    );
  }
}

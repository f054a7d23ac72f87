import { expect } from "vitest";
import { type ClusterController, clusterControllers } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import { type Result, RUN_LABEL, resultSlices, storedResults } from "../../src/api/result.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { eventually } from "./eventually.ts";

export type WithResults = ClusterController & { results: Record<string, Result> };

/** A ClusterController that a test has created. */
export class Command {
  readonly name: string;
  readonly #client: KubeClient;

  constructor(client: KubeClient, name: string) {
    this.name = name;
    this.#client = client;
  }

  /** The object as it is now, with the `results` of its status and its ResultSlices. */
  async get(): Promise<WithResults> {
    const object = (await this.#objects().get(this.name)) ?? expect.fail(`${this.name} is gone`);
    const { run, results } = object.status ?? {};
    const slices = run?.slices
      ? await this.#client.resource(resultSlices).list({ labelSelector: `${RUN_LABEL}=${run.id}` })
      : [];
    return { ...object, results: Object.fromEntries(storedResults(results, slices)) };
  }

  /** Waits until its latest generation is Complete. */
  complete(options?: { timeoutMs?: number }): Promise<WithResults> {
    return eventually(async () => {
      const command = await this.get();
      const { metadata, status } = command;
      const complete = findCondition(status?.conditions, "Complete")?.status === "True";
      if (complete && status?.observedGeneration === metadata.generation) return command;
      throw new Error(`${this.name} is not Complete: ${JSON.stringify(status)?.slice(0, 2000)}`);
    }, options);
  }

  /** Merges these fields into its spec. */
  async edit(spec: object): Promise<void> {
    await this.#objects().patch(this.name, { spec });
  }

  async delete(): Promise<void> {
    await this.#objects().delete(this.name);
  }

  #objects() {
    return this.#client.resource(clusterControllers);
  }
}

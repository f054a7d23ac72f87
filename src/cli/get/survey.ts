import pLimit from "p-limit";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError, isNotFound, TransportError } from "../../kube/errors.ts";
import { Scope } from "../../kube/scope.ts";
import { systemClock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { nameList } from "../../views/names.ts";
import { clusterPrefix } from "../gateway.ts";
import { Allowance } from "./allowance.ts";
import type { Discovery } from "./discovery.ts";
import { type Item, type ListOptions, readItems } from "./listing.ts";
import { reader } from "./reader.ts";
import { type ApiResource, apiVersionOf, type Catalog, fullName, resolveType, type Wanted } from "./resources.ts";

export interface Question extends ListOptions {
  wanted: readonly Wanted[];
  ignoreNotFound: boolean;
  concurrency: number;
  /** For all of one cluster's requests, from when its turn comes. */
  timeoutMs: number;
}

export interface Finding {
  cluster: string;
  items: Item[];
  problems: string[];
}

/** Puts one question to many clusters, through the gateway. */
export class Survey {
  readonly #gateway: KubeClient;
  readonly #discovery: Discovery;
  readonly #question: Question;

  constructor(gateway: KubeClient, discovery: Discovery, question: Question) {
    this.#gateway = gateway;
    this.#discovery = discovery;
    this.#question = question;
  }

  /** In the order of `clusters`. One cluster's failure is its own. */
  ask(clusters: readonly string[]): Promise<Finding[]> {
    const allowance = new Allowance(clusters.length);
    return pLimit(this.#question.concurrency).map(clusters, (cluster) => this.#askOne(cluster, allowance));
  }

  async #askOne(cluster: string, allowance: Allowance): Promise<Finding> {
    const { wanted, timeoutMs, ignoreNotFound } = this.#question;
    const scope = new Scope();
    scope.setDeadline(systemClock, timeoutMs, `no whole answer within ${timeoutMs / 1000} s; see --timeout`);
    const read = reader(this.#gateway, clusterPrefix(cluster), { signal: scope.signal, timeoutMs });
    const problems = new Set<string>();
    const unavailable: string[] = [];
    // By resource and name, so that `all,pods` shows each pod once.
    const found = new Map<string, Item[]>();

    const fetch = async (resource: ApiResource, name: string | undefined): Promise<void> => {
      const key = `${fullName(resource)}/${name ?? ""}`;
      try {
        if (found.has(key)) return;
        found.set(
          key,
          await allowance.spend(cluster, read, (counted) => readItems(counted, resource, name, this.#question)),
        );
      } catch (error) {
        if (error instanceof ApiError && error.status === 503 && unavailable.includes(apiVersionOf(resource))) {
          problems.add(`the API ${apiVersionOf(resource)} is unavailable`);
          return;
        }
        const missing = isMissingObject(error, name);
        // A missing object or right concerns one resource. Anything else would only happen again.
        if (!missing && !(error instanceof ApiError && [400, 403].includes(error.status))) throw error;
        if (!(missing && ignoreNotFound)) problems.add(messageOf(error));
      }
    };

    let catalog: Catalog | undefined;
    try {
      for (const { type, name } of wanted) {
        const guess = this.#discovery.guess(type);
        try {
          if (guess) {
            await fetch(guess, name);
            continue;
          }
        } catch (error) {
          // This cluster may serve another version of it.
          if (!isNotFound(error)) throw error;
        }
        catalog ??= await this.#discovery.catalog(read, (apiVersion) => unavailable.push(apiVersion));
        const resources = resolveType(catalog, type);
        if (resources.length === 0) problems.add(whyUnresolved(type, unavailable));
        for (const resource of resources) await fetch(resource, name);
      }
    } catch (error) {
      const unreached = error instanceof TransportError && !error.maybeSent;
      const cause = messageOf(error);
      problems.add(unreached ? `cannot reach the gateway at ${this.#gateway.connection.server}: ${cause}` : cause);
    } finally {
      scope.close();
    }
    return { cluster, items: [...found.values()].flat(), problems: [...problems] };
  }
}

/** An API that is down does not say which types it has. */
function whyUnresolved(type: string, unavailable: readonly string[]): string {
  const qualifier = type.split(".").slice(1).join(".");
  const suspects = unavailable.filter((apiVersion) => {
    const [group = "", version] = apiVersion.split("/");
    return group.startsWith(qualifier) || qualifier === `${version}.${group}`;
  });
  if (suspects.length === 0) return `the server has no resource type "${type}"`;
  const apis = suspects.length === 1 ? `API ${suspects[0]} is` : `APIs ${nameList(suspects, 5)} are`;
  return `the ${apis} unavailable, and no other has the resource type "${type}"`;
}

/** A 404 may also mean that the resource is not served, and then it names no object. */
function isMissingObject(error: unknown, name: string | undefined): boolean {
  return name !== undefined && isNotFound(error) && messageOf(error).endsWith('" not found');
}

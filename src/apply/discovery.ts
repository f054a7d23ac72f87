import * as z from "zod";
import { apiPathOf } from "../api/meta.ts";
import { parseJson } from "../runtime/parse.ts";
import { type ApplyClient, isSuccess } from "./client.ts";
import type { ObjectRef } from "./manifest.ts";
import { refusalOf } from "./refusal.ts";

/** A new CRD is served within a second, or five where there are several API servers. One whose names clash never is. */
const NEW_KIND = { everyMs: 200, tries: 150 };
/** Not a subresource, such as `deployments/status`, which has the same kind. */
const PLURAL = /^[a-z][-a-z0-9]*$/;

const resourceSchema = z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() });
const listSchema = z.object({ resources: z.array(resourceSchema).nullish() });
export type ServedResource = z.infer<typeof resourceSchema>;

/** Where a cluster serves each kind. It asks for one apiVersion at a time, so a broken aggregated API harms no other. */
export class Discovery {
  readonly #client: ApplyClient;
  readonly #byApiVersion = new Map<string, ServedResource[]>();
  readonly #awaited = new Set<string>();

  constructor(client: ApplyClient) {
    this.#client = client;
  }

  /** Undefined if the kind is not served. `isNew` waits for it, once. Throws if the cluster cannot say. */
  async find({ apiVersion, kind }: ObjectRef, isNew: boolean): Promise<ServedResource | undefined> {
    const known = (): ServedResource | undefined =>
      this.#byApiVersion.get(apiVersion)?.find((resource) => resource.kind === kind && PLURAL.test(resource.name));
    if (!this.#byApiVersion.has(apiVersion)) await this.#fetch(apiVersion);
    if (!isNew || this.#awaited.has(`${apiVersion}/${kind}`)) return known();
    this.#awaited.add(`${apiVersion}/${kind}`);
    for (let tries = 0; !known() && tries < NEW_KIND.tries && (await this.#client.pause(NEW_KIND.everyMs)); tries++) {
      await this.#fetch(apiVersion);
    }
    return known();
  }

  async #fetch(apiVersion: string): Promise<void> {
    const response = await this.#client.send({ method: "GET", path: apiPathOf(apiVersion) });
    if (response.status === 404) {
      this.#byApiVersion.set(apiVersion, []);
    } else if (isSuccess(response)) {
      const { resources } = parseJson(listSchema, response.body.toString(), `the list of kinds in ${apiVersion}`);
      this.#byApiVersion.set(apiVersion, resources ?? []);
    } else if (response.status === 503) {
      throw new Error(`the API ${apiVersion} is unavailable: ${refusalOf(response)}`);
    } else {
      throw new Error(`cannot list the kinds in ${apiVersion}: ${refusalOf(response)}`);
    }
  }
}

import * as z from "zod";
import { apiPathOf } from "../api/meta.ts";
import { resourceAt } from "../api/resource-url.ts";
import { entry } from "../runtime/collections.ts";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { type ApplyClient, isSuccess } from "./client.ts";
import type { HealthFacts } from "./health.ts";
import { refOf } from "./manifest.ts";

const STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses";

const classSchema = z.object({ volumeBindingMode: z.string().optional() });
const discoverySchema = z.object({ resources: z.array(z.object({ name: z.string() })) });

/** Asks a cluster, once each, for the facts that settle a provisional health. What it will not tell is left out. */
export class FactFinder {
  readonly #client: ApplyClient;
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(client: ApplyClient) {
    this.#client = client;
  }

  /** Never throws. */
  async about(path: string, object: Record<string, unknown>): Promise<HealthFacts> {
    const { apiVersion, kind } = refOf(object);
    if (apiVersion === "v1" && kind === "PersistentVolumeClaim" && isRecord(object.spec)) {
      const name = encodeURIComponent(String(object.spec.storageClassName));
      const found = classSchema.safeParse(await this.#read(`${STORAGE_CLASSES}/${name}`)).data;
      return { bindsLate: found && found.volumeBindingMode === "WaitForFirstConsumer" };
    }
    const served = discoverySchema.safeParse(await this.#read(apiPathOf(apiVersion))).data;
    return { hasStatus: served?.resources.some(({ name }) => name === `${resourceAt(path)?.plural}/status`) };
  }

  /** What does not exist reads as empty. */
  #read(path: string): Promise<unknown> {
    return entry(this.#answers, path, async () => {
      const response = await this.#client.send({ method: "GET", path }).catch(() => undefined);
      if (response?.status === 404) return {};
      return response && isSuccess(response) ? jsonOrUndefined(response.body.toString()) : undefined;
    });
  }
}

import * as z from "zod";
import { entry } from "../../runtime/collections.ts";
import { jsonOrUndefined } from "../../runtime/parse.ts";
import { isSuccess } from "../client.ts";
import type { Fields, ObjectRef } from "../manifest.ts";
import { entriesOf } from "../ownership.ts";
import type { Api } from "./api.ts";
import { setbackFrom } from "./setback.ts";

const targetSchema = z.object({ kind: z.string(), name: z.string() });
const listSchema = z.object({ items: z.array(z.object({ spec: z.object({ scaleTargetRef: targetSchema }) })) });

/** Which objects a HorizontalPodAutoscaler targets, asked once in a call for each namespace where it matters. */
export class Autoscalers {
  readonly #api: Api;
  readonly #targets = new Map<string, Promise<Set<string> | undefined>>();

  constructor(api: Api) {
    this.#api = api;
  }

  async scale({ kind, namespace, name }: ObjectRef, live: Fields): Promise<boolean> {
    if (namespace === undefined) return false;
    const targets = await entry(this.#targets, namespace, () => this.#list(namespace));
    if (targets) return targets.has(`${kind}/${name}`);
    // Where they may not be listed, the object itself tells who scaled it.
    return entriesOf(live).some((by) => by.subresource === "scale" && by.manager === "kube-controller-manager");
  }

  async #list(namespace: string): Promise<Set<string> | undefined> {
    const path = `/apis/autoscaling/v2/namespaces/${namespace}/horizontalpodautoscalers`;
    const response = await this.#api.send({ method: "GET", path });
    if (response.status === 403 || response.status === 404) return undefined;
    if (!isSuccess(response)) throw setbackFrom(response, false);
    const items = listSchema.safeParse(jsonOrUndefined(response.body.toString())).data?.items;
    return (
      items && new Set(items.map(({ spec: { scaleTargetRef } }) => `${scaleTargetRef.kind}/${scaleTargetRef.name}`))
    );
  }
}

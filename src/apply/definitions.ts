import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { Fields, ObjectRef } from "./manifest.ts";

const crdSchema = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean(), schema: z.unknown().optional() })),
  }),
});

export interface Definition {
  namespaced: boolean;
  served: boolean;
  /** The cluster had this version before, with another schema. */
  isChanged: boolean;
}

/** What the CRDs of one set of manifests say of their kinds. */
export class Definitions {
  readonly #byKind = new Map<string, Definition>();

  add(before: Fields | undefined, after: Fields): void {
    const spec = crdSchema.safeParse(after).data?.spec;
    if (!spec) return;
    const earlier = crdSchema.safeParse(before).data?.spec.versions ?? [];
    for (const { name } of [...earlier, ...spec.versions]) {
      const [was, is] = [earlier, spec.versions].map((versions) => versions.find((other) => other.name === name));
      this.#byKind.set(`${spec.group}/${name}/${spec.names.kind}`, {
        namespaced: spec.scope === "Namespaced",
        served: is?.served ?? false,
        isChanged: was !== undefined && !isDeepStrictEqual(was.schema, is?.schema),
      });
    }
  }

  of({ apiVersion, kind }: ObjectRef): Definition | undefined {
    return this.#byKind.get(`${apiVersion}/${kind}`);
  }
}

import * as z from "zod";
import { ApiError } from "../../kube/errors.ts";
import { parseJson } from "../../runtime/parse.ts";
import type { Read } from "./reader.ts";
import { type ApiResource, type Catalog, resolveType } from "./resources.ts";

const ACCEPT = ["v2", "v2beta1"]
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat("application/json")
  .join(",");

/** Groups that kube-apiserver itself serves. They outrank every CRD, so their names mean the same everywhere. */
const BUILT_IN_GROUP =
  /^([a-z]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io)$/;

/** These go into URLs. */
const segment = z.string().regex(/^[a-z0-9][-a-z0-9.]*$/i);
const words = z
  .array(z.string())
  .nullish()
  .transform((list) => list ?? []);
const aliases = { shortNames: words, categories: words, verbs: words };

const aggregatedSchema = z.object({
  kind: z.literal("APIGroupDiscoveryList"),
  items: z.array(
    z.object({
      metadata: z.object({ name: segment.optional() }).optional(),
      versions: z
        .array(
          z.object({
            version: segment,
            freshness: z.string().optional(),
            resources: z
              .array(
                z.object({
                  resource: z.string(),
                  singularResource: z.string().default(""),
                  responseKind: z.object({ kind: z.string() }).nullish(),
                  scope: z.string(),
                  ...aliases,
                }),
              )
              .default([]),
          }),
        )
        .default([]),
    }),
  ),
});
const indexSchema = z.discriminatedUnion("kind", [
  aggregatedSchema,
  z.object({ kind: z.literal("APIVersions"), versions: z.array(segment) }),
  z.object({
    kind: z.literal("APIGroupList"),
    groups: z.array(z.object({ name: segment, versions: z.array(z.object({ version: segment })) })),
  }),
]);
const resourceListSchema = z.object({
  resources: z.array(
    z.object({ name: z.string(), singularName: z.string(), kind: z.string(), namespaced: z.boolean(), ...aliases }),
  ),
});

/** Is told each apiVersion whose own server does not answer, so that its resources may be missing. */
type OnUnavailable = (apiVersion: string) => void;

/** Finds what clusters serve, and downloads from each as little as it can. */
export class Discovery {
  /**
   * The origin's answers, by path. An ETag is a hash of the content, so a cluster that is like the origin sends no
   * body. No member's is kept: it could put another cluster's ETag on a false catalog, and so choose what is read there.
   */
  readonly #tagged = new Map<string, { etag: string; catalog: Catalog; stale: string[] }>();
  #origin: Catalog = [];

  /** Learns from the cluster that is cheap to ask. Without it, every cluster is asked. */
  async prime(origin: Read): Promise<void> {
    this.#origin = await this.#catalog(origin, true, () => {}).catch(() => []);
  }

  /** The built-in resource that a type names, which is worth asking a cluster for with no discovery at all. */
  guess(type: string): ApiResource | undefined {
    const [resource] = resolveType(this.#origin, type);
    // Any CRD can join a category.
    return resource && BUILT_IN_GROUP.test(resource.group) && !resource.categories.includes(type)
      ? resource
      : undefined;
  }

  catalog(read: Read, onUnavailable: OnUnavailable = () => {}): Promise<Catalog> {
    return this.#catalog(read, false, onUnavailable);
  }

  async #catalog(read: Read, isOrigin: boolean, onUnavailable: OnUnavailable): Promise<Catalog> {
    const under = (path: string): Promise<Catalog> => this.#under(path, read, isOrigin, onUnavailable);
    return [...(await under("/api")), ...(await under("/apis"))];
  }

  async #under(path: string, read: Read, isOrigin: boolean, onUnavailable: OnUnavailable): Promise<Catalog> {
    const known = this.#tagged.get(path);
    const { text, unchanged, etag } = await read(path, {
      accept: ACCEPT,
      ...(known && { "if-none-match": known.etag }),
    });
    if (known && unchanged) {
      known.stale.forEach(onUnavailable);
      return known.catalog;
    }
    const index = parseJson(indexSchema, text, `the answer to ${path}`);
    if (index.kind === "APIGroupDiscoveryList") {
      const catalog = fromAggregated(index);
      const stale = staleIn(index);
      stale.forEach(onUnavailable);
      if (etag && isOrigin) this.#tagged.set(path, { etag, catalog, stale });
      return catalog;
    }
    const groups =
      index.kind === "APIGroupList"
        ? index.groups
        : [{ name: "", versions: index.versions.map((version) => ({ version })) }];
    const lists: Catalog[] = [];
    for (const { name, versions } of groups) {
      for (const { version } of versions) lists.push(await fromGroupVersion(read, name, version, onUnavailable));
    }
    return lists.flat();
  }
}

function staleIn({ items }: z.infer<typeof aggregatedSchema>): string[] {
  return items.flatMap(({ metadata, versions }) =>
    versions.filter(({ freshness }) => freshness === "Stale").map(({ version }) => `${metadata?.name}/${version}`),
  );
}

function fromAggregated({ items }: z.infer<typeof aggregatedSchema>): Catalog {
  return items.flatMap(({ metadata, versions }) =>
    versions.flatMap(({ version, resources }) =>
      resources
        .filter(({ resource, verbs }) => isReadable(resource, verbs))
        .map(({ resource, singularResource, responseKind, scope, shortNames, categories }) => ({
          group: metadata?.name ?? "",
          version,
          plural: resource,
          singular: singularResource,
          kind: responseKind?.kind ?? "",
          namespaced: scope === "Namespaced",
          shortNames,
          categories,
        })),
    ),
  );
}

/** Before Kubernetes 1.27, each version of each group has a document of its own. */
async function fromGroupVersion(
  read: Read,
  group: string,
  version: string,
  onUnavailable: OnUnavailable,
): Promise<Catalog> {
  const path = group ? `/apis/${group}/${version}` : `/api/${version}`;
  try {
    const { text } = await read(path, { accept: "application/json" });
    return parseJson(resourceListSchema, text, `the answer to ${path}`)
      .resources.filter(({ name, verbs }) => isReadable(name, verbs))
      .map(({ name, singularName, verbs: _, ...rest }) => ({
        ...rest,
        group,
        version,
        plural: name,
        singular: singularName,
      }));
  } catch (error) {
    // One extension API server that is down must not hide all the other groups.
    if (!(error instanceof ApiError) || BUILT_IN_GROUP.test(group)) throw error;
    if (error.status >= 500) onUnavailable(`${group}/${version}`);
    return [];
  }
}

function isReadable(plural: string, verbs: readonly string[]): boolean {
  return segment.safeParse(plural).success && (verbs.includes("list") || verbs.includes("get"));
}

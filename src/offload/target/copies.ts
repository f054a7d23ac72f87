import type { KeyObject } from "node:crypto";
import { configMaps, secrets } from "../../api/core.ts";
import { DELEGATE_LABEL, type DelegatePod } from "../../api/delegate-pod.ts";
import { GROUP } from "../../api/kind.ts";
import type { KubeObject } from "../../api/meta.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { entry, removeFrom } from "../../runtime/collections.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import { Listeners } from "../../runtime/listeners.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { FILE_KINDS, type FileContent, type FileKind } from "../files.ts";
import { sealingContext, unseal } from "../sealing.ts";
import { copyName, ownedBy, Refusal } from "./vetting.ts";

const ORIGINAL_ANNOTATION = `${GROUP}/copy-of`;
/** Any other type could make this cluster fill the Secret in, as it does a service account's token. */
const PULL_SECRET_TYPES = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];
const RESOURCES = { configMaps, secrets };

type Copy = KubeObject & FileContent;

/** All that is kept of a copy. */
interface Kept {
  delegateKey: string;
  resourceVersion: string | undefined;
  digest: string;
}

/** The copies of ConfigMaps and Secrets that each delegate has to itself. */
export class Copies {
  readonly onChange = new Listeners<[delegateKey: string]>();
  readonly #client: KubeClient;
  readonly #sealingKey: KeyObject;
  readonly #caches: Record<FileKind, Informer<Copy, Kept>>;
  readonly #names: Record<FileKind, Map<string, Set<string>>> = { configMaps: new Map(), secrets: new Map() };
  /** The files that each delegate's copies were last made equal to. */
  readonly #inStep = new Map<string, string>();

  constructor(client: KubeClient, sealingKey: KeyObject, runtime: Runtime) {
    this.#client = client;
    this.#sealingKey = sealingKey;
    const follow = (kind: FileKind): Informer<Copy, Kept> => {
      const cache = new Informer(client.resource<Copy>(RESOURCES[kind]), {
        ...runtime,
        labelSelector: DELEGATE_LABEL,
        keep,
      });
      cache.onChange((key, current, previous) => {
        const name = key.slice(key.indexOf("/") + 1);
        if (previous) removeFrom(this.#names[kind], previous.delegateKey, name);
        if (current?.delegateKey) entry(this.#names[kind], current.delegateKey, () => new Set()).add(name);
        const delegateKey = (current ?? previous)?.delegateKey;
        if (!delegateKey) return;
        this.#inStep.delete(delegateKey);
        this.onChange.emit(delegateKey);
      });
      return cache;
    };
    this.#caches = { configMaps: follow("configMaps"), secrets: follow("secrets") };
  }

  whenSynced(): Promise<unknown> {
    return Promise.all(FILE_KINDS.map((kind) => this.#caches[kind].whenSynced()));
  }

  /** Makes the copies equal to the delegate's files. Without a delegate, it removes them. */
  async sync(delegateKey: string, delegate: DelegatePod | undefined): Promise<void> {
    const version = `${delegate?.metadata.uid}/${delegate?.spec.files?.version}`;
    if (delegate && this.#inStep.get(delegateKey) === version) return;
    const [namespace = ""] = delegateKey.split("/");
    const wanted = delegate ? this.#copiesFor(delegate) : { configMaps: [], secrets: [] };
    for (const kind of FILE_KINDS) {
      const objects = this.#client.resource<Copy>(RESOURCES[kind], namespace);
      const cache = this.#caches[kind];
      for (const copy of wanted[kind]) {
        const stored = cache.get(`${namespace}/${copy.metadata.name}`);
        if (stored?.digest === keep(copy).digest) continue;
        const metadata = { ...copy.metadata, resourceVersion: stored?.resourceVersion };
        cache.observe(await (stored ? objects.update({ ...copy, metadata }) : objects.create(copy)));
      }
      for (const name of [...(this.#names[kind].get(delegateKey) ?? [])]) {
        if (!wanted[kind].some(({ metadata }) => metadata.name === name)) await objects.delete(name);
      }
    }
    if (delegate) this.#inStep.set(delegateKey, version);
    else this.#inStep.delete(delegateKey);
  }

  #copiesFor(delegate: DelegatePod): Record<FileKind, Copy[]> {
    const { metadata, spec } = delegate;
    if (!spec.files) return { configMaps: [], secrets: [] };
    try {
      const files = unseal(
        spec.files.sealed,
        this.#sealingKey,
        sealingContext(metadata.namespace, metadata.name, spec.user),
      );
      const copies = (kind: FileKind): Copy[] =>
        Object.entries(files[kind])
          .filter(([name]) => spec.files?.[kind].includes(name))
          .map(([name, { type = "", data, binaryData }]) => ({
            metadata: {
              ...ownedBy(delegate),
              name: copyName(delegate, kind, name),
              annotations: { [ORIGINAL_ANNOTATION]: name },
            },
            data,
            ...(kind === "secrets" ? { type: PULL_SECRET_TYPES.includes(type) ? type : "Opaque" } : { binaryData }),
          }));
      return { configMaps: copies("configMaps"), secrets: copies("secrets") };
    } catch (error) {
      throw new Refusal(`its ConfigMaps and Secrets cannot be unsealed: ${messageOf(error)}`);
    }
  }
}

/** An object that only bears the label, without our annotation, is not ours to touch. */
function keep({ metadata, data, binaryData }: Copy): Kept {
  const isOurs = metadata.annotations?.[ORIGINAL_ANNOTATION] !== undefined;
  const sorted = (map = {}): unknown => Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    delegateKey: isOurs ? `${metadata.namespace}/${metadata.labels?.[DELEGATE_LABEL]}` : "",
    resourceVersion: metadata.resourceVersion,
    digest: digestOf(JSON.stringify([sorted(data), sorted(binaryData)])),
  };
}

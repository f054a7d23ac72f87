import { createPublicKey } from "node:crypto";
import pLimit from "p-limit";
import { ROOT } from "../../../src/api/cluster.ts";
import type { CommandSpec } from "../../../src/api/cluster-controller.ts";
import { Authority } from "../../../src/identity/authority.ts";
import { generateKey, keyPem } from "../../../src/identity/signature.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import type { Answer } from "../baseline.ts";
import type { Context } from "../benchmark.ts";
import type { BareCalls } from "./bare-host.ts";
import { type BareReply, type BareServer, type Pem, serveBare } from "./bare-node.ts";
import { Hosts } from "./hosts.ts";
import type { Place } from "./shape.ts";

const DIALS_AT_ONCE = 32;
const CERTIFICATE_MS = 86_400_000;

/** The baseline: a `wss` tree of the fleet's shape that only relays a message and its replies. Its root is here. */
export class BareTree {
  readonly #hosts: Hosts<BareCalls>;
  readonly #ca: string;
  readonly #pem: Pem;
  readonly #urls = new Map<string, Promise<string | undefined>>();
  #root: BareServer | undefined;
  #onReply: (reply: BareReply) => void = () => {};
  #size = 0;

  private constructor(hosts: Hosts<BareCalls>, ca: string, pem: Pem) {
    this.#hosts = hosts;
    this.#ca = ca;
    this.#pem = pem;
  }

  static async launch(context: Context): Promise<BareTree> {
    const nowMs = systemClock.wallMs();
    const ca = await Authority.generate(nowMs);
    const key = generateKey();
    const authority = await Authority.open(ca);
    const cert = await authority.issueForServer(["127.0.0.1"], createPublicKey(key), nowMs, CERTIFICATE_MS);
    const hosts = await Hosts.launch<BareCalls>(context, new URL("bare-host.ts", import.meta.url));
    const tree = context.own(new BareTree(hosts, ca.certificate, { cert, key: keyPem(key) }));
    tree.#root = await serveBare(tree.#pem, (reply) => tree.#onReply(JSON.parse(reply.toString())));
    tree.#urls.set(ROOT, Promise.resolve(tree.#root.url));
    return tree;
  }

  /** Adds those that it lacks. A parent must come before its children. Without a shim, a node answers by itself. */
  async growTo(places: readonly Place[], shimOf?: (cluster: string) => string): Promise<void> {
    await pLimit(DIALS_AT_ONCE).map(places.slice(this.#size), ({ name, parent, isRelay, host }) => {
      const start = async (): Promise<string | undefined> => {
        const parentUrl = String(await this.#urls.get(parent));
        const node = { name, parentUrl, ca: this.#ca, pem: isRelay ? this.#pem : undefined, shim: shimOf?.(name) };
        return this.#hosts.of(host).call("start", node);
      };
      return this.#urls.set(name, start()).get(name);
    });
    this.#size = places.length;
  }

  /** One at a time. */
  ask({ method, url, body }: CommandSpec): Promise<Answer[]> {
    const answers: Answer[] = [];
    return new Promise((resolve) => {
      this.#onReply = (reply) => {
        if (answers.push(reply) === this.#size) resolve(answers);
      };
      this.#root?.broadcast(Buffer.from(JSON.stringify({ method, url, body })));
    });
  }

  async close(): Promise<void> {
    await this.#hosts.close();
    this.#root?.close();
  }
}

import type * as z from "zod";
import { WorkQueue } from "../kube/queue.ts";
import { digestOf } from "../runtime/digest.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { decodeDocument, encodeDocument, type Format } from "../state/document.ts";
import type { Store } from "../state/store.ts";

export interface RecordKind<T> {
  family: string;
  version: number;
  schema: z.ZodType<T>;
  keyOf(record: T): string;
}

/** What is left to clean up, kept across restarts. It is stored in the background, so a full store holds up no ending. */
export class Records<T> {
  readonly #store: Store;
  readonly #kind: RecordKind<T>;
  readonly #format: Format<T>;
  readonly #runtime: Runtime;
  readonly #records = new Map<string, T>();
  readonly #unsaved: WorkQueue;

  constructor(store: Store, kind: RecordKind<T>, runtime: Runtime) {
    this.#store = store;
    this.#kind = kind;
    this.#format = { version: kind.version, schema: kind.schema, cure: "delete it" };
    this.#runtime = runtime;
    this.#unsaved = new WorkQueue({ ...runtime, name: `${kind.family}-records`, reconcile: (key) => this.#save(key) });
  }

  async load(): Promise<void> {
    for await (const [name, text] of this.#store.scan(this.#kind.family)) {
      try {
        const record = decodeDocument(this.#format, text, this.#store.locate(name));
        this.#records.set(this.#kind.keyOf(record), record);
      } catch (error) {
        this.#runtime.log.warn({ cause: messageOf(error) }, "cannot read a record of what to clean up");
      }
    }
  }

  keys(): string[] {
    return [...this.#records.keys()];
  }

  get(key: string): T | undefined {
    return this.#records.get(key);
  }

  set(record: T): void {
    const key = this.#kind.keyOf(record);
    if (JSON.stringify(record) !== JSON.stringify(this.#records.get(key))) this.#unsaved.add(key);
    this.#records.set(key, record);
  }

  delete(key: string): void {
    if (this.#records.delete(key)) this.#unsaved.add(key);
  }

  async #save(key: string): Promise<void> {
    const name = `${this.#kind.family}-${digestOf(key).slice(0, 16)}`;
    const record = this.#records.get(key);
    await (record ? this.#store.write(name, encodeDocument(this.#format, record)) : this.#store.delete(name));
  }
}

import { randomUUID } from "node:crypto";
import { closeSync, constants, fsync, open, openSync, writeFile } from "node:fs";
import { link, mkdir, readdir, readFile, rename, rm, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf, FatalError, messageOf } from "../runtime/errors.ts";
import { familyOf, type Store, StoreRefusal } from "./store.ts";

const DRAFT = /^\.draft-[0-9a-f-]{36}$/;
const NEEDS_A_PERSON = new Set(["ENOSPC", "EDQUOT", "EROFS", "EACCES", "EPERM", "EFBIG", "ENOENT", "EIO"]);

/** A store in `--state-dir`: one file an entry, written beside its place, synced, and then moved there. */
export class DirectoryStore implements Store {
  readonly #directory: string;

  private constructor(directory: string) {
    this.#directory = directory;
  }

  static async open(path: string): Promise<DirectoryStore> {
    const directory = resolve(path);
    try {
      if (await mkdir(directory, { recursive: true, mode: 0o700 })) await syncDirectory(dirname(directory));
      const drafts = (await readdir(directory)).filter((file) => DRAFT.test(file));
      await Promise.all(drafts.map((file) => rm(join(directory, file), { force: true })));
    } catch (error) {
      throw new FatalError(`cannot use --state-dir ${directory}: ${messageOf(error)}`);
    }
    return new DirectoryStore(directory);
  }

  /** For reading beside a daemon that may be running: unlike `open`, it makes and removes nothing. */
  static peek(path: string): DirectoryStore {
    return new DirectoryStore(resolve(path));
  }

  locate(name: string): string {
    return join(this.#directory, `${name}.json`);
  }

  async read(name: string): Promise<string | undefined> {
    try {
      return await readFile(this.locate(name), "utf8");
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  async create(name: string, text: string): Promise<boolean> {
    try {
      // Unlike rename, link fails where the name is taken.
      await this.#publish(name, text, link);
      return true;
    } catch (error) {
      if (codeOf(error) === "EEXIST") return false;
      throw error;
    }
  }

  write(name: string, text: string): Promise<void> {
    return this.#publish(name, text, rename);
  }

  async delete(name: string): Promise<void> {
    try {
      await unlink(this.locate(name));
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }

  async *scan(family: string): AsyncIterable<[string, string]> {
    for (const file of await readdir(this.#directory)) {
      const name = file.replace(/\.json$/, "");
      if (name === file || familyOf(name) !== family) continue;
      const text = await this.read(name);
      if (text !== undefined) yield [name, text];
    }
  }

  async #publish(name: string, text: string, move: (from: string, to: string) => Promise<void>): Promise<void> {
    const draft = join(this.#directory, `.draft-${randomUUID()}`);
    let isDraftLeft = true;
    try {
      await writeDurably(draft, text);
      await move(draft, this.locate(name));
      isDraftLeft = move !== rename;
      await syncDirectory(this.#directory);
    } catch (error) {
      if (!NEEDS_A_PERSON.has(codeOf(error) ?? "")) throw error;
      throw new StoreRefusal(`cannot write to ${this.#directory}: ${messageOf(error).replace(/, \w+ '.*/, "")}`);
    } finally {
      // A draft that cannot be removed now is removed at the next start.
      if (isDraftLeft) await unlink(draft).catch(() => {});
    }
  }
}

// Each call that is awaited is a trip through the thread pool, and a write's ledger entries are on a command's path.
// So only those that may wait for the disk are.
const openFile = promisify(open);
const writeToFile = promisify(writeFile);
const syncFile = promisify(fsync);

async function writeDurably(path: string, text: string): Promise<void> {
  const { O_CREAT, O_DSYNC, O_EXCL, O_WRONLY } = constants;
  const file = await openFile(path, O_WRONLY | O_CREAT | O_EXCL | O_DSYNC, 0o600);
  await writeToFile(file, text).finally(() => closeSync(file));
}

async function syncDirectory(path: string): Promise<void> {
  const directory = openSync(path, "r");
  await syncFile(directory).finally(() => closeSync(directory));
}

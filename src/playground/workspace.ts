import { lstatSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parse } from "yaml";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { answersOk } from "./probe.ts";

/** The first line of a kubeconfig that is ours to replace. */
const MARK = "# Written by clustercontroller playground, and replaced by its next run.\n";

/** The playground's files. It deletes only a directory that it made, and replaces only files that bear its mark. */
export class Workspace {
  /** For keys, data and logs. It is new for each run. */
  readonly scratchDir: string;
  /** Holds the programs that the tour shows, for a user who has not installed them. */
  readonly binDir: string;
  readonly #kubeconfigDir: string;

  private constructor(userDir: string | undefined) {
    this.scratchDir = mkdtempSync(resolve(userDir ?? tmpdir(), "playground-"));
    this.binDir = join(this.scratchDir, "bin");
    this.#kubeconfigDir = userDir ?? this.scratchDir;
    mkdirSync(this.binDir);
  }

  static async open(dir: string | undefined, clusters: readonly string[]): Promise<Workspace> {
    if (dir === undefined) return new Workspace(undefined);
    const userDir = resolve(dir);
    try {
      mkdirSync(userDir, { recursive: true });
      for (const cluster of clusters) await checkReplaceable(join(userDir, `${cluster}.kubeconfig`));
      return new Workspace(userDir);
    } catch (error) {
      throw new UsageError(`cannot use --dir ${JSON.stringify(dir)}: ${messageOf(error)}; choose another directory`);
    }
  }

  kubeconfigOf(cluster: string): string {
    return join(this.#kubeconfigDir, `${cluster}.kubeconfig`);
  }

  publishKubeconfig(cluster: string, source: string): void {
    const file = this.kubeconfigOf(cluster);
    if (isMarked(file)) rmSync(file);
    writeFileSync(file, MARK + readFileSync(source, "utf8"), { flag: "wx", mode: 0o600 });
  }

  linkProgram(name: string, path: string): void {
    symlinkSync(path, join(this.binDir, name));
  }

  /** Synchronous, so that it can run as the process exits. */
  readonly remove = (): void => {
    rmSync(this.scratchDir, { recursive: true, force: true, maxRetries: 3 });
  };
}

function isMarked(file: string): boolean {
  return statSync(file, { throwIfNoEntry: false })?.isFile() === true && readFileSync(file, "utf8").startsWith(MARK);
}

async function checkReplaceable(file: string): Promise<void> {
  if (!lstatSync(file, { throwIfNoEntry: false })) return;
  if (!isMarked(file)) throw new Error(`${file} is not the playground's, and would be overwritten`);
  const { clusters, users } = parse(readFileSync(file, "utf8"));
  const { server, "certificate-authority-data": ca } = clusters[0].cluster;
  const options = { ca: Buffer.from(ca, "base64"), headers: { authorization: `Bearer ${users[0].user.token}` } };
  if (await answersOk(`${server}/version`, options)) throw new Error("another playground is running in it");
}

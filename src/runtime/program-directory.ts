/** The directories that other programs work in. They can hold credentials, so none may outlast its owner for long. */
import { once } from "node:events";
import { lstat, mkdir, mkdtemp, readdir, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { codeOf } from "./errors.ts";

const PREFIX = "clustercontroller-run-";
const WORK = "work";
/** It accepts connections for as long as the owner lives. A process ID would mean nothing in another container. */
const SOCKET = "owner";
const MAX_SOCKET_PATH_BYTES = 103;
/** For a directory that says nothing of its owner. No program runs for so long. */
const ABANDONED_AFTER_MS = 24 * 3_600_000;

/** A directory that only this user can enter, and that is gone afterwards. */
export async function withClosedDirectory<T>(work: (directory: string) => Promise<T>): Promise<T> {
  const outer = await mkdtemp(join(tmpdir(), PREFIX)).catch((error: unknown) => {
    throw new Error(`cannot make a directory in ${tmpdir()} (${codeOf(error)}); set TMPDIR to one that is writable`);
  });
  const owner = createServer((socket) => socket.destroy()).on("error", () => {});
  try {
    const path = join(outer, SOCKET);
    if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES)
      await once(owner.listen(path).unref(), "listening").catch(() => {});
    await mkdir(join(outer, WORK), { mode: 0o700 });
    return await work(join(outer, WORK));
  } finally {
    await remove(outer).finally(() => owner.close());
  }
}

/** Removes what this user's processes left when they were killed. It never fails. */
export async function sweepClosedDirectories(nowMs: number): Promise<void> {
  const names = await readdir(tmpdir()).catch(() => []);
  for (const outer of names.filter((name) => name.startsWith(PREFIX)).map((name) => join(tmpdir(), name))) {
    try {
      if (await isAbandoned(outer, nowMs)) await remove(outer);
    } catch {
      // Its owner or another sweeper was faster.
    }
  }
}

async function isAbandoned(outer: string, nowMs: number): Promise<boolean> {
  const found = await lstat(outer);
  if (!found.isDirectory() || found.uid !== process.getuid?.()) return false;
  // Asked first: the socket refuses for a moment as it is made, but then there is no work yet.
  const hasWork = (await readdir(outer)).includes(WORK);
  const socket = connect({ path: join(outer, SOCKET) });
  const refusal = await once(socket, "connect").then(() => undefined, codeOf);
  socket.destroy();
  if (refusal === "ECONNREFUSED" && hasWork) return true;
  return refusal !== undefined && nowMs - found.mtimeMs > ABANDONED_AFTER_MS;
}

/** The socket goes last, so that a sweep can finish what a kill interrupts. */
async function remove(outer: string): Promise<void> {
  for (const path of [join(outer, WORK), outer]) await rm(path, { recursive: true, force: true, maxRetries: 3 });
}

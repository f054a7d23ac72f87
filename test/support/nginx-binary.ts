import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { stdoutOf } from "../../src/playground/child.ts";
import { messageOf } from "../../src/runtime/errors.ts";

/** The machine's nginx, or else Debian's, unpacked into the user's cache. That needs no root, and starts no service. */
export async function nginxBinary(): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "clustercontroller");
  const cached = join(cache, "nginx");
  // Debian keeps nginx in a directory that is not on every user's PATH.
  const directories = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", cache];
  const found = directories.map((directory) => join(directory, "nginx")).find(existsSync);
  if (found) return found;

  await mkdir(cache, { recursive: true });
  const work = await mkdtemp(join(cache, "partial-"));
  try {
    await mkdir(join(work, "lists", "partial"), { recursive: true });
    const apt = `apt-get -qq -o Dir::State::lists="$1/lists" -o Dir::Cache="$1"`;
    await stdoutOf(["sh", "-c", `cd "$1" && ${apt} update && ${apt} download nginx`, "sh", work]);
    const archive = (await readdir(work)).find((file) => file.endsWith(".deb")) ?? "nginx.deb";
    await stdoutOf(["dpkg-deb", "--extract", join(work, archive), work]);
    await rename(join(work, "usr", "sbin", "nginx"), cached);
    return cached;
  } catch (error) {
    throw new Error(`this test needs nginx; install it, and run the test again (${messageOf(error)})`);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

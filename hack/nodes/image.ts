// Follows deploy/Dockerfile without a Docker engine or a registry, and writes an OCI archive.
// Two things stand in for downloads: the checkout's node_modules for `npm ci`, and base-image.ts for the stage `base`.
import { cp, mkdir, readFile, rm, stat, symlink } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import { stdoutOf } from "../../src/playground/child.ts";
import { addLayer, baseLayout, TAG } from "./base-image.ts";
import { type Instruction, parseDockerfile, type Stage } from "./dockerfile.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

const [archive, work] = process.argv.slice(2);
if (!archive || !work) throw new Error("usage: image.ts ARCHIVE WORK_DIR");
const staging = join(work, "partial");
const rootOf = (stage = "final"): string => join(staging, stage);

// For the directories that we make, which the image's user must be able to enter.
process.umask(0o022);
await rm(staging, { recursive: true, force: true });

const stages = parseDockerfile(await readFile(join(CHECKOUT, "deploy/Dockerfile"), "utf8"));
const final = stages.pop();
const [build, base] = ["build", "base"].map((name) => stages.find((stage) => stage.name === name));
if (!build || !base || final?.base !== "base")
  throw new Error("the stages must be build, base, and a last one FROM base");
if (final.instructions.some(({ keyword }) => keyword === "RUN"))
  throw new Error("the last stage's RUN belongs in base");
await follow(build);
const settings = await follow(final);

const layout = join(staging, "layout");
await cp(await baseLayout(base, work, staging), layout, { recursive: true });
await addLayer(layout, rootOf(final.name));
await stdoutOf(["umoci", "config", `--image=${layout}:${TAG}`, ...settings]);
await stdoutOf(["umoci", "gc", `--layout=${layout}`]);
await stdoutOf(["tar", "-C", layout, "-cf", archive, "."]);
await rm(staging, { recursive: true });

/** Makes the files that a stage adds to its base, and gives the flags of `umoci config` for the rest. */
async function follow({ name, instructions }: Stage): Promise<string[]> {
  const settings: string[] = [];
  const root = rootOf(name);
  let workdir = "/";
  for (const instruction of instructions) {
    const { keyword, flags, text } = instruction;
    const flag = Object.keys(flags).find((flag) => !(keyword === "COPY" && flag === "from"));
    if (flag) throw new Error(`hack/nodes/image.ts does not know ${keyword} --${flag}`);
    switch (keyword) {
      case "WORKDIR":
        workdir = resolve(workdir, text);
        await mkdir(join(root, workdir), { recursive: true });
        settings.push(`--config.workingdir=${workdir}`);
        break;
      case "COPY":
        await copy(instruction, root, workdir);
        break;
      case "RUN":
        // On this machine, and not in a container: so only paths under the working directory are the stage's.
        if (/^npm ci( --\S+)*$/.test(text))
          await symlink(join(CHECKOUT, "node_modules"), join(root, workdir, "node_modules"));
        else await stdoutOf(["sh", "-c", text], { cwd: join(root, workdir) });
        break;
      case "LABEL":
        settings.push(`--config.label=${text}`);
        break;
      case "USER":
        settings.push(`--config.user=${text}`);
        break;
      case "ENTRYPOINT":
        for (const word of z.array(z.string()).parse(JSON.parse(text))) settings.push(`--config.entrypoint=${word}`);
        break;
      default:
        throw new Error(`hack/nodes/image.ts does not know ${keyword}`);
    }
  }
  return settings;
}

async function copy({ flags, text }: Instruction, root: string, workdir: string): Promise<void> {
  const sources = text.split(/\s+/);
  const destination = sources.pop() ?? "";
  const to = join(root, resolve(workdir, destination));
  for (const source of sources) {
    const from = join(flags.from ? rootOf(flags.from) : CHECKOUT, source);
    const intoDirectory = destination.endsWith("/") && (await stat(from)).isFile();
    await cp(from, intoDirectory ? join(to, basename(from)) : to, { recursive: true });
  }
}

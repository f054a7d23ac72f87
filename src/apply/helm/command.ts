/** One run of the real Helm. Its values and its way to the cluster are in files, and never among its arguments. */
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Scope } from "../../kube/scope.ts";
import {
  ProgramFailed,
  ProgramMissing,
  ProgramOverLimit,
  runProgram,
  withClosedDirectory,
} from "../../runtime/program.ts";
import { complaintIn } from "./discretion.ts";
import { MAX_RENDERED_BYTES } from "./documents.ts";
import { type Gatekeeper, openGate, POST_RENDER_PATH } from "./gate.ts";
import { ChartError, type ChartGoal, type ReleaseName } from "./ports.ts";
import type { Site } from "./site.ts";

/** From Helm's start until the templates have been rendered. */
export const MAX_RENDER_SECONDS = 60;
/** For applying, beside the time for hooks before it and after. */
const APPLY_SECONDS = 600;
const PLUGIN = "clustercontroller";
/** How Helm 3 answers. */
const TOO_OLD = /^Error: (unknown flag|invalid argument "clustercontroller" for "--post-renderer")/m;

export interface HelmRun extends Gatekeeper {
  /** The subcommand, and its own flags. */
  command: [string, ...string[]];
  release: ReleaseName;
  chart?: ChartGoal;
  timeoutSeconds: number;
  signal: AbortSignal;
}

/** What it wrote to stdout. Throws ChartError, or what the gatekeeper threw. */
export async function runHelm(site: Site, run: HelmRun): Promise<string> {
  const { command, release, chart, timeoutSeconds, postRender } = run;
  const scope = new Scope(run.signal);
  const renderSeconds = Math.min(MAX_RENDER_SECONDS, timeoutSeconds);
  let isRendering = chart !== undefined;
  const cancelDeadline = site.runtime.clock.after(renderSeconds * 1000, () => {
    const message = `helm was stopped: the chart's templates ran for longer than ${renderSeconds} s`;
    if (isRendering) scope.abort(new ChartError("OverLimit", message));
  });
  const keeper: Gatekeeper = {
    ...run,
    ...(postRender && {
      async postRender(rendered) {
        isRendering = false;
        return postRender(rendered);
      },
    }),
  };
  try {
    const gate = await openGate(site, keeper);
    try {
      return await withClosedDirectory(async (directory) => {
        for (const [path, content] of filesFor(run, gate.url)) {
          await mkdir(dirname(join(directory, path)), { recursive: true });
          await writeFile(join(directory, path), content, { mode: 0o600 });
        }
        const args = [
          ...command,
          `--namespace=${release.namespace}`,
          `--timeout=${timeoutSeconds}s`,
          ...(chart ? [`--post-renderer=${PLUGIN}`, "--disable-openapi-validation"] : []),
          ...(chart?.values.map((_, index) => `--values=values-${index + 1}.yaml`) ?? []),
          ...["--", release.name, ...(chart ? ["./chart.tgz"] : [])],
        ];
        const env = {
          KUBECONFIG: join(directory, "kubeconfig"),
          HELM_PLUGINS: join(directory, "plugins"),
          NODE: process.execPath,
        };
        const limits = { timeMs: (2 * timeoutSeconds + APPLY_SECONDS) * 1000, outputBytes: MAX_RENDERED_BYTES };
        return (
          await runProgram("helm", args, { directory, env, limits, signal: scope.signal, outOfTurn: true })
        ).toString();
      });
    } catch (error) {
      if (error instanceof ProgramFailed && gate.trouble) throw gate.trouble;
      throw explained(error, isRendering, chart);
    } finally {
      await gate.close();
    }
  } finally {
    cancelDeadline();
    scope.close();
  }
}

function filesFor({ chart }: HelmRun, url: string): [string, string | Uint8Array][] {
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "here", cluster: { server: url } }],
    contexts: [{ name: "here", context: { cluster: "here" } }],
    "current-context": "here",
  };
  const plugin = {
    apiVersion: "v1",
    type: "postrenderer/v1",
    name: PLUGIN,
    version: "1.0.0",
    runtime: "subprocess",
    // Helm splits a command at spaces before it fills in variables.
    runtimeConfig: {
      platformCommand: [{ command: "$NODE", args: ["--jitless", "post-render.cjs"] }],
    },
  };
  const postRenderer = `
    const request = require("node:http").request(${JSON.stringify(url + POST_RENDER_PATH)}, { method: "POST" });
    process.stdin.pipe(request).on("response", (answer) => {
      if (answer.statusCode !== 200) process.exit(1);
      answer.on("error", () => process.exit(1)).pipe(process.stdout);
    });`;
  const files: [string, string | Uint8Array][] = [["kubeconfig", JSON.stringify(kubeconfig)]];
  if (!chart) return files;
  files.push(["chart.tgz", chart.archive], ["post-render.cjs", postRenderer]);
  files.push([`plugins/${PLUGIN}/plugin.yaml`, JSON.stringify(plugin)]);
  for (const [index, values] of chart.values.entries()) files.push([`values-${index + 1}.yaml`, values]);
  return files;
}

function explained(error: unknown, isRendering: boolean, chart: ChartGoal | undefined): unknown {
  if (error instanceof ProgramMissing)
    return new ChartError("HelmMissing", `a chart needs Helm 4, and ${error.message}`);
  if (error instanceof ProgramOverLimit) {
    return new ChartError("OverLimit", error.message, { isLasting: isRendering && error.limit !== "time" });
  }
  if (!(error instanceof ProgramFailed)) return error;
  if (TOO_OLD.test(error.stderr)) return new ChartError("HelmMissing", "a chart needs Helm 4, and this helm is older");
  return new ChartError(isRendering ? "RenderFailed" : "HelmFailed", complaintIn(error.stderr, chart) || error.message);
}

import type { Command } from "commander";
import { Flags } from "../../daemon/flag-values.ts";
import { addDaemonFlags } from "../../daemon/flags.ts";
import { parseOptions } from "../../daemon/options.ts";
import { systemClock } from "../../runtime/clock.ts";
import { containerCommandLine, daemonFlagsIn } from "../doctor/container.ts";
import { examine } from "../doctor/examine.ts";
import type { Finding } from "../doctor/finding.ts";
import { sectionLines, summaryLine } from "../doctor/view.ts";
import { type OutputFlags, outputOption, printData } from "../output.ts";
import { examples, type Finish } from "../subcommand.ts";
import { note, print } from "../terminal.ts";

export function define(command: Command, finish: Finish): void {
  command
    .summary("find out why a daemon cannot start or link")
    .description(
      "Takes the daemon's flags and environment variables, and checks each step that the daemon depends on. " +
        "It changes nothing and spends no token, so it is safe beside a running daemon. It exits 1 if a check fails.",
    )
    .addOption(outputOption())
    .option("--timeout <duration>", "how long each step may take", "10s");
  addDaemonFlags(command)
    .addHelpText(
      "after",
      `${examples({
        "Check a site before it joins":
          "doctor -n paris -p root.example.com:8287 -k paris.kubeconfig --join-token-file token",
      })}\n\n  # Check a daemon that runs as a pod\n  kubectl -n clustercontroller-system exec deploy/clustercontroller -- /nodejs/bin/node /app/bin/clustercontroller doctor`,
    )
    .action(async (values: OutputFlags & Record<string, unknown>) => {
      // A missing service account token is for the check of the API to report.
      const inPod = Boolean(process.env.KUBERNETES_SERVICE_HOST && process.env.KUBERNETES_SERVICE_PORT);
      const daemons = inPod ? daemonFlagsIn(await containerCommandLine()) : undefined;
      if (daemons) note("using the flags of this container's daemon");
      const typed = Object.entries(values).filter(([key]) => command.getOptionValueSource(key) === "cli");
      const flags = new Flags({ ...values, ...daemons, ...Object.fromEntries(typed) });
      const timeoutMs = flags.durationMs("timeout", 100, 600_000, "100ms and 10m");
      const options = parseOptions(flags, inPod);
      const checks: (Finding & { subject: string })[] = [];
      for await (const section of examine(options, { clock: systemClock, timeoutMs })) {
        checks.push(...section.findings.map((finding) => ({ subject: section.subject, ...finding })));
        if (!values.output) print(sectionLines(section));
      }
      const statuses = checks.map(({ status }) => status);
      const ok = !statuses.includes("fail");
      if (values.output) printData({ ok, checks }, values.output);
      else print([summaryLine(statuses)]);
      finish(ok ? 0 : 1);
    });
}

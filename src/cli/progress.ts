import { Presets, SingleBar } from "cli-progress";
import { note, printable } from "./terminal.ts";

/** A log gets at most one line in this time, however fast results arrive. */
const LINE_INTERVAL_MS = 1000;

/** How far a command has come, on stderr: a bar on a terminal, and plain lines elsewhere. */
interface Progress {
  show(done: number, total: number, detail: string): void;
  /** A line that stays. */
  say(line: string): void;
  stop(): void;
}

export function startProgress(): Progress {
  return process.stderr.isTTY && process.env.TERM !== "dumb" ? barProgress() : lineProgress();
}

function barProgress(): Progress {
  const bar = new SingleBar(
    {
      format: "{bar} {value}/{total} {detail}",
      barsize: 24,
      clearOnComplete: true,
      emptyOnZero: true,
      // The library then cuts the line to fit, and changes no mode that a killed process would leave behind.
      linewrap: true,
    },
    Presets.shades_classic,
  );
  let last: Parameters<Progress["show"]> | undefined;
  const show: Progress["show"] = (done, total, detail) => {
    last = [done, total, detail];
    if (!bar.isActive) bar.start(total, done, { detail: printable(detail) });
    bar.setTotal(total);
    bar.update(done, { detail: printable(detail) });
  };
  return {
    show,
    say(line) {
      bar.stop();
      note(line);
      if (last) show(...last);
    },
    stop: () => bar.stop(),
  };
}

function lineProgress(): Progress {
  let latest = "";
  let printed = "";
  const timer = setInterval(() => {
    if (latest !== printed) note(latest);
    printed = latest;
  }, LINE_INTERVAL_MS);
  return {
    show(done, total, detail) {
      latest = `${done}/${total} ${detail}`.trimEnd();
    },
    say: note,
    stop: () => clearInterval(timer),
  };
}

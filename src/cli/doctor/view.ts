import { count } from "../../views/names.ts";
import type { Section, Status } from "./finding.ts";

const STATUS_COLUMNS = "skipped".length + 2;
const CHECK_COLUMNS = "certificate".length + 2;

export function sectionLines({ subject, findings }: Section): string[] {
  const line = (status: string, check: string, text: string): string =>
    `  ${status.padEnd(STATUS_COLUMNS)}${check.padEnd(CHECK_COLUMNS)}${text}`;
  return [
    subject,
    ...findings.flatMap(({ status, check, message, cure }) => [
      // A failure is in capitals, to stand out without colour.
      line(status === "fail" ? "FAIL" : status, check, message),
      ...(cure ? [line("", "", `cure: ${cure}`)] : []),
    ]),
    "",
  ];
}

export function summaryLine(statuses: readonly Status[]): string {
  const amount = (wanted: Status): number => statuses.filter((status) => status === wanted).length;
  return `${amount("ok")} ok, ${count(amount("warn"), "warning")}, ${amount("fail")} failed, ${amount("skipped")} skipped`;
}

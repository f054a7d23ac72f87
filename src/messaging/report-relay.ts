import { Alarm } from "../runtime/alarm.ts";
import { chunks, groupBy } from "../runtime/collections.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Tree } from "../tree/tree.ts";
import { type FrameOf, LIMITS } from "../tunnel/protocol.ts";

export type Report = FrameOf<"reports">["reports"][number];
export type Receipt = FrameOf<"receipts">["receipts"][number];

const GATHER_MS = 100;

/** Carries reports up to the root and its receipts down, in batches. What is lost is sent again by its cluster. */
export class ReportRelay {
  /** On the root. */
  readonly onReport = new Listeners<[Report]>();
  /** For this cluster. */
  readonly onReceipt = new Listeners<[Receipt]>();
  readonly #tree: Tree;
  /** Only the latest of each cluster waits, which bounds them. */
  readonly #reports = new Map<string, Report>();
  readonly #receipts = new Map<string, Receipt>();
  readonly #alarm: Alarm;

  constructor(tree: Tree) {
    const { router } = tree;
    this.#tree = tree;
    this.#alarm = new Alarm(tree.clock, tree.signal, () => this.#flush());
    router.handle("reports", ({ reports }, link) => {
      if (link.peer.role !== "child") return;
      for (const report of reports) if (router.speaksFor(link, report.name)) this.report(report);
    });
    router.handle("receipts", ({ receipts }, link) => {
      if (link === router.parent) for (const receipt of receipts) this.receipt(receipt);
    });
  }

  report(report: Report): void {
    if (this.#tree.identity.isRoot) {
      this.onReport.emit(report);
    } else {
      this.#reports.set(report.name, report);
      this.#alarm.within(GATHER_MS);
    }
  }

  receipt(receipt: Receipt): void {
    if (receipt.name === this.#tree.identity.name) {
      this.onReceipt.emit(receipt);
    } else if (this.#tree.router.routes.get(receipt.name)) {
      this.#receipts.set(receipt.name, receipt);
      this.#alarm.within(GATHER_MS);
    }
  }

  #flush(): void {
    const { router } = this.#tree;
    const { parent } = router;
    if (parent && !parent.congested) {
      const vouched = [...this.#reports.values()].filter(({ name }) => router.maySpeakFor(parent, name));
      for (const reports of chunks(vouched, LIMITS.reportsPerFrame)) parent.send({ type: "reports", reports });
    }
    for (const [link, all] of groupBy(this.#receipts.values(), ({ name }) => router.routes.get(name)?.link)) {
      if (!link || link.congested) continue;
      for (const receipts of chunks(all, LIMITS.itemsPerFrame)) link.send({ type: "receipts", receipts });
    }
    this.#reports.clear();
    this.#receipts.clear();
  }
}

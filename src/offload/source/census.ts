import { type Labels, labelMatcher, type Requirement } from "../../api/label-selector.ts";
import { entry, removeFrom } from "../../runtime/collections.ts";
import type { Rule } from "./pod-rules.ts";

/** The index entry that every pod is under. */
const EVERY_POD = "";

/** A pod that has not finished. */
export interface Member {
  traits: Labels;
  rules: readonly Rule[];
  /** Where it is bound, or being placed. */
  node: string | undefined;
  isBound: boolean;
}

/** Pods by virtual node. */
export type Counts = ReadonlyMap<string, number>;

/** The pods that one pod's placement depends on. It is not among them itself. */
export interface Company {
  /** For each of its rules, the pods that it selects. `placed` includes `bound`. */
  selected: { rule: Rule; selectsItself: boolean; placed: Counts; bound: Counts }[];
  /** The pods whose anti-affinity selects it. */
  repelling: { topologyKey: string; placed: Counts }[];
}

/** The pods that one selector selects. It lasts while some pod has a rule with that selector. */
interface Group {
  id: string;
  matches(traits: Labels): boolean;
  /** Each of its pods is under exactly one of these index entries. */
  entries: string[];
  users: number;
  placed: Map<string, number>;
  bound: Map<string, number>;
  /** The pods that keep its pods away, by topology key and node. */
  repelling: Map<string, Map<string, number>>;
  /** The keys of the pods that wait for it to change, in one line for each set of constraints. */
  lines: Map<string, Set<string>>;
}

/**
 * Keeps count of the pods that the rules select. Pods and groups are indexed by label, and a change wakes only the first
 * pod of a line, so the cost of placing a pod does not grow with the number of pods.
 */
export class Census {
  readonly #wake: (podKey: string) => void;
  readonly #members = new Map<string, Member>();
  readonly #membersUnder = new Map<string, Set<Member>>();
  readonly #groups = new Map<string, Group>();
  readonly #groupsUnder = new Map<string, Set<Group>>();
  readonly #waiting = new Map<string, { line: string; groups: Group[] }>();

  constructor(wake: (podKey: string) => void) {
    this.#wake = wake;
  }

  get(podKey: string): Member | undefined {
    return this.#members.get(podKey);
  }

  set(podKey: string, member: Member | undefined): void {
    const old = this.#members.get(podKey);
    this.stopWaiting(podKey);
    // The new rules come first, so that a group which both use is not counted afresh.
    for (const { selector } of member?.rules ?? []) this.#groupOf(selector).users++;
    const changed = new Set([...this.#count(old, -1), ...this.#count(member, 1)]);
    if (member) this.#members.set(podKey, member);
    else this.#members.delete(podKey);
    for (const group of changed) for (const [first] of [...group.lines.values()]) if (first) this.#call(first);
    for (const { selector } of old?.rules ?? []) this.#release(this.#groupOf(selector));
  }

  companyOf(member: Member): Company {
    const { traits, rules, node } = member;
    const without = (counts: Counts, own: number): Counts => {
      const others = new Map(counts);
      if (node !== undefined) add(others, node, -own);
      return others;
    };
    const selected = rules.map((rule) => {
      const { matches, placed, bound } = this.#groupOf(rule.selector);
      const selectsItself = matches(traits);
      const own = selectsItself ? 1 : 0;
      return { rule, selectsItself, placed: without(placed, own), bound: without(bound, member.isBound ? own : 0) };
    });
    const repelling = this.#groupsSelecting(traits).flatMap((group) =>
      [...group.repelling].map(([topologyKey, placed]) => {
        const own = rules.filter(
          (rule) => rule.kind === "apart" && rule.topologyKey === topologyKey && this.#groupOf(rule.selector) === group,
        );
        return { topologyKey, placed: without(placed, own.length) };
      }),
    );
    return { selected, repelling };
  }

  /** Wakes the pod, in its turn, once its company changes. If it then moves, that is a change, which wakes the next. */
  wait(podKey: string, line: string): void {
    this.stopWaiting(podKey);
    const member = this.#members.get(podKey);
    if (!member) return;
    const groups = [
      ...member.rules.map(({ selector }) => this.#groupOf(selector)),
      ...this.#groupsSelecting(member.traits).filter(({ repelling }) => repelling.size > 0),
    ];
    for (const { lines } of groups) entry(lines, line, () => new Set()).add(podKey);
    this.#waiting.set(podKey, { line, groups });
  }

  stopWaiting(podKey: string): void {
    const { line = "", groups = [] } = this.#waiting.get(podKey) ?? {};
    for (const { lines } of groups) removeFrom(lines, line, podKey);
    this.#waiting.delete(podKey);
  }

  #call(podKey: string): void {
    this.stopWaiting(podKey);
    this.#wake(podKey);
  }

  /** Gives the groups that it is in or has a rule about. */
  #count(member: Member | undefined, sign: 1 | -1): Group[] {
    if (!member) return [];
    const { traits, rules, node } = member;
    const used = rules.map(({ selector }) => this.#groupOf(selector));
    // One with no node counts nowhere. But if it goes when its turn has come, the next in line must have the turn.
    if (node === undefined) return sign < 0 ? used : [];
    for (const name of entriesOf(traits)) {
      if (sign > 0) entry(this.#membersUnder, name, () => new Set()).add(member);
      else removeFrom(this.#membersUnder, name, member);
    }
    const selecting = this.#groupsSelecting(traits);
    for (const group of selecting) tally(group, member, sign);
    for (const { selector, topologyKey } of rules.filter(({ kind }) => kind === "apart")) {
      const { repelling } = this.#groupOf(selector);
      const counts = entry(repelling, topologyKey, () => new Map<string, number>());
      add(counts, node, sign);
      if (counts.size === 0) repelling.delete(topologyKey);
    }
    return [...selecting, ...used];
  }

  #groupsSelecting(traits: Labels): Group[] {
    return entriesOf(traits)
      .flatMap((name) => [...(this.#groupsUnder.get(name) ?? [])])
      .filter(({ matches }) => matches(traits));
  }

  #groupOf(selector: Requirement[]): Group {
    const id = JSON.stringify(selector);
    return entry(this.#groups, id, () => {
      const group: Group = {
        id,
        matches: labelMatcher({ matchExpressions: selector }),
        entries: this.#rarestEntries(selector),
        users: 0,
        placed: new Map(),
        bound: new Map(),
        repelling: new Map(),
        lines: new Map(),
      };
      for (const name of group.entries) {
        entry(this.#groupsUnder, name, () => new Set()).add(group);
        for (const member of this.#membersUnder.get(name) ?? [])
          if (group.matches(member.traits)) tally(group, member, 1);
      }
      return group;
    });
  }

  #rarestEntries(selector: Requirement[]): string[] {
    const sizeOf = (names: string[]): number =>
      names.reduce(
        (sum, name) => sum + (this.#membersUnder.get(name)?.size ?? 0) + (this.#groupsUnder.get(name)?.size ?? 0),
        0,
      );
    const choices = selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => [...new Set(values)].map((value) => `${key}=${value}`));
    return choices.sort((a, b) => sizeOf(a) - sizeOf(b))[0] ?? [EVERY_POD];
  }

  #release(group: Group): void {
    if (--group.users > 0) return;
    this.#groups.delete(group.id);
    for (const name of group.entries) removeFrom(this.#groupsUnder, name, group);
    for (const podKey of [...group.lines.values()].flatMap((line) => [...line])) this.#call(podKey);
  }
}

function entriesOf(traits: Labels): string[] {
  return [EVERY_POD, ...Object.entries(traits).map(([key, value]) => `${key}=${value}`)];
}

function tally({ placed, bound }: Group, { node = "", isBound }: Member, sign: 1 | -1): void {
  add(placed, node, sign);
  if (isBound) add(bound, node, sign);
}

function add(counts: Map<string, number>, key: string, change: number): void {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

import { useEffect, useRef, useState } from "preact/hooks";
import type { Pulse } from "../protocol.ts";

const RETRY_MS = 1000;
const SILENCE_MS = 15_000;
const REFETCH_MS = 3000;
const FETCH_TIMEOUT_MS = 60_000;

export interface Connection {
  /** The latest, which outlasts the connection. */
  pulse?: Pulse | undefined;
  /** Rises with each connection, since a server that has restarted counts its revisions anew. */
  life: number;
  isLost: boolean;
  /** The server answers, and this browser lacks its cookie. */
  isRefused?: boolean;
}

export function useConnection(): Connection {
  const [connection, setConnection] = useState<Connection>({ life: 0, isLost: false });
  useEffect(() => {
    let events: EventSource | undefined;
    let timer: number | undefined;
    let life = 0;
    const hangUp = (): void => {
      events?.close();
      clearTimeout(timer);
    };
    // An EventSource would not try again after a refusal, and never notices silence.
    const lose = (): void => {
      hangUp();
      timer = setTimeout(connect, RETRY_MS);
      const lostLife = life;
      void isRefused().then((refused) => {
        setConnection((last) => (last.life > lostLife ? last : { ...last, isLost: true, isRefused: refused }));
      });
    };
    const expectPulse = (): void => {
      clearTimeout(timer);
      timer = setTimeout(lose, SILENCE_MS);
    };
    const connect = (): void => {
      hangUp();
      // A browser gives all its tabs six connections to one server, so a tab out of sight must not hold one.
      if (document.hidden) return;
      let latest = "";
      life++;
      events = new EventSource("events");
      events.onerror = lose;
      events.onmessage = ({ data }) => {
        expectPulse();
        if (data !== latest) setConnection({ pulse: JSON.parse(data), life, isLost: false });
        latest = data;
      };
      expectPulse();
    };
    connect();
    document.addEventListener("visibilitychange", connect);
    return () => {
      document.removeEventListener("visibilitychange", connect);
      hangUp();
    };
  }, []);
  return connection;
}

/** An EventSource does not tell why it failed. */
function isRefused(): Promise<boolean> {
  return fetch("api/access", { signal: AbortSignal.timeout(RETRY_MS) }).then(
    ({ status }) => status === 401,
    () => false,
  );
}

export interface Answer<T> {
  /** It stays while the next is fetched, so that nothing blinks. */
  data?: T | undefined;
  error?: string | undefined;
}

/**
 * Fetches again after a failure, and whenever the path or the version changes, but not while the version is undefined.
 * Only one request is out at a time: to abort it for the next would show nothing while changes keep coming.
 */
export function useAnswer<T>(path: string, version: string | undefined): Answer<T> {
  const [answer, setAnswer] = useState<Answer<T>>({});
  const [retries, setRetries] = useState(0);
  const turn = useRef(Promise.resolve());
  useEffect(() => {
    let isWanted = version !== undefined;
    turn.current = turn.current.then(async () => {
      if (!isWanted) return;
      try {
        const response = await fetch(path, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
        if (!response.ok) throw new Error((await response.text()) || response.statusText);
        setAnswer({ data: await response.json() });
      } catch (error) {
        setAnswer(({ data }) => ({ data, error: (error as Error).message }));
        setTimeout(() => isWanted && setRetries(retries + 1), REFETCH_MS);
      }
    });
    return () => {
      isWanted = false;
    };
  }, [path, version, retries]);
  return answer;
}

/** The parts of the address after `#/`, so that reloading, Back and links all work. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash.split("/").slice(1);
}

import { useEffect, useRef, useState } from "preact/hooks";
import type { Pulse } from "../protocol.ts";

export interface Connection {
  /** The latest, which outlasts the connection. */
  pulse?: Pulse | undefined;
  /** Rises with each connection, since a server that has restarted counts its revisions anew. */
  life: number;
  isLost: boolean;
}

export function useConnection(): Connection {
  const [connection, setConnection] = useState<Connection>({ life: 0, isLost: false });
  useEffect(() => {
    const events = new EventSource("events");
    let life = 0;
    events.onopen = () => life++;
    events.onmessage = ({ data }) => setConnection({ pulse: JSON.parse(data), life, isLost: false });
    events.onerror = () => setConnection((last) => ({ ...last, isLost: true }));
    return () => events.close();
  }, []);
  return connection;
}

export interface Answer<T> {
  /** It stays while the next is fetched, so that nothing blinks. */
  data?: T | undefined;
  error?: string | undefined;
}

/**
 * Fetches again whenever the path or the version changes, but not while the version is undefined. Only one request is
 * out at a time: to abort it for the next would show nothing while changes keep coming.
 */
export function useAnswer<T>(path: string, version: string | undefined): Answer<T> {
  const [answer, setAnswer] = useState<Answer<T>>({});
  const turn = useRef(Promise.resolve());
  useEffect(() => {
    let isWanted = version !== undefined;
    turn.current = turn.current.then(async () => {
      if (!isWanted) return;
      try {
        const response = await fetch(path);
        if (!response.ok) throw new Error(await response.text());
        setAnswer({ data: await response.json() });
      } catch (error) {
        setAnswer(({ data }) => ({ data, error: (error as Error).message }));
      }
    });
    return () => {
      isWanted = false;
    };
  }, [path, version]);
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

import type { JSX, RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Pending, Run } from "../../actors/index.ts";
import { exactly, linkTo, needsPerson } from "../format.ts";
import { Panel } from "./basics.tsx";
import { Note } from "./decision.tsx";
import { PendingCard, TITLES } from "./pending.tsx";

/** A card takes no click for this long after it has appeared or moved: about the time that a person takes to notice. */
const SETTLE_MS = 700;
const WATCH_MS = 100;

export interface OpenQuestion {
  readonly run: Run;
  readonly item: Pending;
}

export function questionsOf(run: Run): OpenQuestion[] {
  return run.pending.filter(needsPerson).map((item) => ({ run, item }));
}

const keyOf = ({ run, item }: OpenQuestion): string => JSON.stringify([run.id, item.id]);

/** Everything that a run waits for. A child's questions are answered on its root. */
export function PendingList({ run, onAnswered }: { run: Run; onAnswered(): void }): JSX.Element {
  const questions = questionsOf(run);
  const waits = run.pending.filter((item) => !needsPerson(item));
  return (
    <>
      {run.parentId ? (
        questions.length > 0 && (
          <p class="panel">
            <span>
              What this run waits for is answered on <a href={linkTo(run.parentId)}>the run that started it</a>.
            </span>
          </p>
        )
      ) : (
        <QuestionCards open={questions} onAnswered={onAnswered} />
      )}
      {waits.length > 0 && (
        <Panel title="Waiting">
          {waits.map(({ id, tool, kind, path, wakeAt, reason }) => (
            <p key={id}>
              <code>{tool}</code> {TITLES[kind]}
              {wakeAt && ` until ${exactly(wakeAt)}`}{" "}
              <span class="muted">
                {path.length > 1 && path.join(" › ")} {reason}
              </span>
            </p>
          ))}
        </Panel>
      )}
    </>
  );
}

interface Props {
  readonly open: readonly OpenQuestion[];
  /** How many of the open ones get a card. */
  readonly limit?: number;
  readonly inInbox?: boolean;
  onAnswered?(): void;
}

/** A question keeps its place once shown, as a note when it is closed, and new ones come last. So nothing moves. */
export function QuestionCards({ open, limit, ...props }: Props): JSX.Element {
  const shown = useRef(new Map<string, OpenQuestion>()).current;
  for (const question of open.slice(0, limit)) shown.set(keyOf(question), question);
  const openKeys = new Set(open.map(keyOf));
  return (
    <>
      {Array.from(shown, ([key, question]) => (
        <Place key={key} {...question} {...props} isOpen={openKeys.has(key)} />
      ))}
    </>
  );
}

function Place(props: OpenQuestion & Pick<Props, "inInbox" | "onAnswered"> & { isOpen: boolean }): JSX.Element {
  const { run, item, inInbox, onAnswered } = props;
  const place = useRef<HTMLDivElement>(null);
  const [closed, setClosed] = useState<{ wasLate: boolean }>();
  const isOpen = props.isOpen && !closed;
  const settling = useSettling(place, isOpen);
  // Read before the card is replaced.
  const height = useRef<string | undefined>(undefined);
  if (isOpen) height.current = undefined;
  else height.current ??= `${place.current?.getBoundingClientRect().height ?? 0}px`;
  const hadFocus = place.current?.contains(document.activeElement);
  useLayoutEffect(() => void (!isOpen && hadFocus && place.current?.focus({ preventScroll: true })), [isOpen]);
  const close = (wasLate: boolean): void => {
    setClosed({ wasLate });
    onAnswered?.();
  };
  return (
    <div ref={place} class="place" tabIndex={-1} style={{ minHeight: inInbox ? height.current : undefined }}>
      {isOpen ? (
        <PendingCard run={run} item={item} inInbox={inInbox} settling={settling} onClosed={close} />
      ) : (
        <Note run={run} item={item} inInbox={inInbox} {...closed} />
      )}
    </div>
  );
}

/** `isSettling` is for drawing, and `check` looks again at the moment of a click. */
function useSettling(
  box: RefObject<HTMLElement | null>,
  isWatched: boolean,
): { isSettling: boolean; check(): boolean } {
  const [isSettling, setSettling] = useState(true);
  const last = useRef({ top: Number.NaN, inView: 0, pageHeight: 0, at: 0 });
  const check = (): boolean => {
    const top = box.current?.offsetTop ?? 0;
    const inView = top - scrollY;
    const pageHeight = document.documentElement.scrollHeight;
    // The page also scrolls by itself, when its height changes.
    const hasMoved =
      top !== last.current.top || (inView !== last.current.inView && pageHeight !== last.current.pageHeight);
    last.current = { top, inView, pageHeight, at: hasMoved ? performance.now() : last.current.at };
    const hasJustMoved = performance.now() - last.current.at < SETTLE_MS;
    setSettling(hasJustMoved);
    return hasJustMoved;
  };
  useLayoutEffect(() => {
    if (!isWatched) return;
    const timer = setInterval(check, WATCH_MS);
    return () => clearInterval(timer);
  }, [isWatched]);
  return { isSettling, check };
}

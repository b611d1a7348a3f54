import type { JSX } from "preact";
import { signIn } from "../api.ts";
import { useAction } from "../hooks.ts";
import { Problem } from "../parts/basics.tsx";

export function SignIn({ refusal, onToken }: { refusal?: Error; onToken(): void }): JSX.Element {
  const { error, act } = useAction();
  return (
    <main class="narrow">
      <form
        class="panel"
        onSubmit={(event) => {
          event.preventDefault();
          const token = String(new FormData(event.currentTarget).get("token")).trim();
          act(() => signIn(token).then(onToken));
        }}
      >
        <h1>Troupe Studio</h1>
        <p class="muted">
          This page has no valid token. Open the link that <code>troupe dev</code> printed, or paste the server's token.
        </p>
        <label class="field">
          <span>Token</span>
          <input name="token" type="password" required />
        </label>
        <Problem error={error ?? refusal} />
        <footer>
          <button type="submit" class="primary">
            Open
          </button>
        </footer>
      </form>
    </main>
  );
}

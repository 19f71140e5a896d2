// The alarm's sound. It needs no timer, which a browser would slow down in a hidden tab.

const [PITCH_HZ, SWING_HZ, SWINGS_A_SECOND, VOLUME] = [800, 160, 1.5, 0.4];
const SAMPLE_S = 0.7;
// A context that is allowed to play is still suspended for a moment.
const STARTS_WITHIN_MS = 500;

/** `onChange` is called when `blocked` may have changed. */
export function siren(onChange, signal) {
  let audio;
  let tone;
  let settled = false;

  function sound(lengthS) {
    const voice = new OscillatorNode(audio, { type: "triangle", frequency: PITCH_HZ });
    const swing = new OscillatorNode(audio, { type: "square", frequency: SWINGS_A_SECOND });
    swing.connect(new GainNode(audio, { gain: SWING_HZ })).connect(voice.frequency);
    voice.connect(new GainNode(audio, { gain: VOLUME })).connect(audio.destination);
    voice.onended = () => swing.stop();
    swing.start();
    voice.start();
    if (lengthS) voice.stop(audio.currentTime + lengthS);
    return voice;
  }

  function prepare() {
    if (audio) return;
    [audio, settled] = [new AudioContext(), false];
    audio.onstatechange = onChange;
    setTimeout(() => {
      settled = true;
      onChange();
    }, STARTS_WITHIN_MS);
  }

  function close() {
    audio?.close();
    audio = tone = null;
  }

  // A browser allows sound only once somebody has used the page. On a touch screen that is a click.
  for (const type of ["click", "keydown"])
    addEventListener(type, () => audio?.resume(), { capture: true, signal });
  signal.addEventListener("abort", close);

  return {
    blocked: () => settled && audio?.state !== "running",
    /** While it is `on`, it is ready, so that a block shows before the first alert. */
    set(on, sounding) {
      if (!on || signal.aborted) return close();
      prepare();
      if (sounding) tone ??= sound();
      else tone = tone?.stop();
    },
    sample: () => tone || sound(SAMPLE_S),
  };
}

// The PLC's side of line.logix and line.s7: the handshake, both heartbeats and the fail-safe rule. See docs/plc.md.
// Call it in every scan, without a condition. Open the gate for good parts only on LetThrough.
FUNCTION_BLOCK EdgeInspect
VAR_INPUT
    FirstScan : BOOL; // True in the first scan after the PLC goes to RUN
    Trigger : BOOL; // A rising edge starts the part PartNumber
    PartNumber : DINT; // Parts that are under way together need different numbers
    GatePart : DINT; // The number of the part at the gate: one of the last 64 that were triggered
    RecipeRequest : BOOL; // Hold it until RecipeDone or RecipeFailed
    RecipeNumber : DINT;
    FaultReset : BOOL; // A rising edge releases the latched faults
    CoilStart : BOOL; // A rising edge starts the coil CoilNumber
    CoilNumber : DINT;
    EncoderCount : DINT;
    Serial : ARRAY[0..63] OF SINT; // Goes with the trigger. A zero ends it
    ExpectedText : ARRAY[0..63] OF SINT; // The text that a code must match. A zero ends it
    Signals : ARRAY[0..127] OF INT; // The station writes this. Never use it directly: it may be old or half written
END_VAR
VAR_OUTPUT
    LetThrough : BOOL; // The part GatePart was accepted, and the station is alive
    GateVerdict : DINT; // Of GatePart: 0 none, 1 accept, 2 rework, 3 scrap, 4 uninspected
    GateRoute : DINT;
    Alive : BOOL; // The station's heartbeat has changed in the last second
    Ready : BOOL;
    ExposureDone : BOOL; // The part may move
    MissedTrigger : BOOL; // The last trigger came while not Ready
    RecipeDone : BOOL;
    RecipeFailed : BOOL;
    Fault : BOOL;
    Warning : BOOL;
    Simulated : BOOL;
    FaultNumber : DINT;
    Recipe : DINT;
    Checksum : DINT;
    NewResult : BOOL; // True for one scan, when the outputs below have taken a new result
    ResultPartNumber : DINT;
    Verdict : DINT;
    Route : DINT;
    ResultRecipe : DINT;
    ResultChecksum : DINT;
    ResultStationPart : DINT;
    DefectClass : DINT;
    DefectView : DINT;
    DefectX : DINT; // The place and size are in thousandths of a millimetre or, without a scale, of a pixel
    DefectY : DINT;
    DefectLength : DINT;
    DefectWidth : DINT;
    Numbers : ARRAY[0..15] OF DINT; // The measures, in thousandths
    Text1Length : DINT;
    Text1 : ARRAY[0..63] OF SINT;
    Text2Length : DINT;
    Text2 : ARRAY[0..63] OF SINT;
END_VAR
VAR_IN_OUT
    Controls : ARRAY[0..75] OF INT; // The station reads this
END_VAR
VAR
    Rx : ARRAY[0..127] OF DINT;
    Tx : ARRAY[0..75] OF DINT;
    TrackedPart : ARRAY[0..63] OF DINT;
    TrackedVerdict : ARRAY[0..63] OF DINT; // -1 while the result is awaited
    TrackedRoute : ARRAY[0..63] OF DINT;
    NextTracked : DINT;
    Silence : TON;
    Tick : TON;
    Started : BOOL;
    Draining : BOOL;
    Fresh : BOOL;
    Answered : BOOL;
    Changed : BOOL;
    Beat : BOOL;
    Triggering : BOOL;
    NotSent : BOOL;
    TriggerBit : BOOL;
    AckBit : BOOL;
    RecipeBit : BOOL;
    RecipeEnded : BOOL;
    ResetBit : BOOL;
    CoilBit : BOOL;
    ResetWanted : BOOL;
    CoilWanted : BOOL;
    WantedCoil : DINT;
    LastTrigger : BOOL;
    LastReset : BOOL;
    LastCoilStart : BOOL;
    LastBeat : DINT;
    StatusBits : DINT;
    TakenA : DINT;
    TakenB : DINT;
    HashA : DINT;
    HashB : DINT;
    Piece : DINT;
    i : DINT;
END_VAR

// At a start, and when the station is lost: clear every control bit, and divert every part that is under way.
Silence(IN := Alive AND NOT Beat, PT := T#1000ms);
Beat := FALSE;
NewResult := FALSE;
IF FirstScan OR NOT Started OR Silence.Q THEN
    Started := TRUE;
    Alive := FALSE;
    Draining := TRUE;
    Answered := FALSE;
    Triggering := FALSE;
    TriggerBit := FALSE;
    AckBit := FALSE;
    RecipeBit := FALSE;
    ResetBit := FALSE;
    ResetWanted := FALSE;
    CoilBit := FALSE;
    LastBeat := 65536;
    TakenA := -1;
    FOR i := 0 TO 63 DO
        TrackedVerdict[i] := 0;
    END_FOR;
    // The sequence number goes on from the memory, so that no old signals can look like an answer.
    Tx[2] := Controls[2];
    Changed := TRUE;
END_IF;

// Signals count only if a copy of them is whole, and answers the controls as they are now.
Fresh := FALSE;
IF NOT Changed AND ((Signals[0] <> TakenA) OR (Signals[1] <> TakenB)) THEN
    HashA := 1;
    HashB := 1;
    FOR i := 2 TO 127 DO
        Rx[i] := Signals[i];
        HashA := (HashA * 31337 + Rx[i] + 32768) MOD 32749;
        HashB := (HashB * 20011 + Rx[i] + 32768) MOD 32719;
    END_FOR;
    Fresh := (HashA = Signals[0]) AND (HashB = Signals[1]) AND (Rx[2] = Tx[2]);
END_IF;

IF Fresh THEN
    TakenA := HashA;
    TakenB := HashB;
    Answered := TRUE;
    Beat := (LastBeat <> 65536) AND (Rx[5] <> LastBeat);
    LastBeat := Rx[5];
    Alive := Alive OR Beat;
    Draining := Draining AND (Rx[9] > 0);
    StatusBits := Rx[4];
    Recipe := (Rx[6] + 65536) MOD 65536;
    Checksum := Rx[7] * 65536 + (Rx[8] + 65536) MOD 65536;
    FaultNumber := Rx[10];
    Triggering := TriggerBit;
    Changed := TriggerBit OR AckBit OR ResetBit OR CoilBit;
    TriggerBit := FALSE;
    ResetBit := FALSE;
    CoilBit := FALSE;
    IF AckBit THEN
        AckBit := FALSE;
    ELSIF StatusBits MOD 32 >= 16 THEN
        AckBit := TRUE;
        Changed := TRUE;
        NewResult := Alive AND NOT Draining;
    END_IF;
END_IF;

IF NewResult THEN
    ResultPartNumber := Rx[11] * 65536 + (Rx[12] + 65536) MOD 65536;
    Verdict := Rx[13];
    Route := Rx[14];
    ResultRecipe := (Rx[15] + 65536) MOD 65536;
    ResultChecksum := Rx[16] * 65536 + (Rx[17] + 65536) MOD 65536;
    ResultStationPart := Rx[18] * 65536 + (Rx[19] + 65536) MOD 65536;
    DefectClass := Rx[20];
    DefectView := Rx[21];
    DefectX := Rx[22] * 65536 + (Rx[23] + 65536) MOD 65536;
    DefectY := Rx[24] * 65536 + (Rx[25] + 65536) MOD 65536;
    DefectLength := Rx[26] * 65536 + (Rx[27] + 65536) MOD 65536;
    DefectWidth := Rx[28] * 65536 + (Rx[29] + 65536) MOD 65536;
    FOR i := 0 TO 15 DO
        Numbers[i] := Rx[30 + 2 * i] * 65536 + (Rx[31 + 2 * i] + 65536) MOD 65536;
    END_FOR;
    Text1Length := Rx[62];
    Text2Length := Rx[95];
    FOR i := 0 TO 31 DO
        Piece := (Rx[63 + i] + 65536) MOD 256;
        Text1[2 * i] := DINT_TO_SINT((Rx[63 + i] - Piece) / 256);
        Text1[2 * i + 1] := DINT_TO_SINT((Piece + 128) MOD 256 - 128);
        Piece := (Rx[96 + i] + 65536) MOD 256;
        Text2[2 * i] := DINT_TO_SINT((Rx[96 + i] - Piece) / 256);
        Text2[2 * i + 1] := DINT_TO_SINT((Piece + 128) MOD 256 - 128);
    END_FOR;
    FOR i := 0 TO 63 DO
        IF (TrackedPart[i] = ResultPartNumber) AND (TrackedVerdict[i] = -1) THEN
            TrackedVerdict[i] := Verdict;
            TrackedRoute[i] := Route;
        END_IF;
    END_FOR;
END_IF;

// A bit changes only after the station has answered its last change, so that no edge falls between two polls.
IF FaultReset AND NOT LastReset THEN
    ResetWanted := TRUE;
END_IF;
IF CoilStart AND NOT LastCoilStart THEN
    CoilWanted := TRUE;
    WantedCoil := CoilNumber;
END_IF;
RecipeEnded := RecipeBit AND (RecipeEnded OR NOT RecipeRequest);
IF Alive AND Answered AND (RecipeEnded OR (RecipeRequest AND NOT RecipeBit)) THEN
    RecipeBit := NOT RecipeBit;
    Tx[7] := RecipeNumber;
    Changed := TRUE;
END_IF;
IF Alive AND Answered AND NOT Changed AND (ResetWanted OR CoilWanted) THEN
    ResetBit := ResetWanted;
    CoilBit := CoilWanted;
    ResetWanted := FALSE;
    CoilWanted := FALSE;
    Tx[10] := (WantedCoil - (WantedCoil MOD 65536 + 65536) MOD 65536) / 65536;
    Tx[11] := WantedCoil;
    Changed := TRUE;
END_IF;

// A trigger goes out in the scan in which it comes, or never: by a later scan its part may have moved on.
IF Trigger AND NOT LastTrigger THEN
    FOR i := 0 TO 63 DO
        IF TrackedPart[i] = PartNumber THEN
            TrackedVerdict[i] := 0;
        END_IF;
    END_FOR;
    NotSent := NOT Alive OR Draining OR Triggering OR (RecipeRequest AND (RecipeEnded OR NOT RecipeBit));
    IF NOT NotSent THEN
        TrackedPart[NextTracked] := PartNumber;
        TrackedVerdict[NextTracked] := -1;
        NextTracked := (NextTracked + 1) MOD 64;
        Tx[5] := (PartNumber - (PartNumber MOD 65536 + 65536) MOD 65536) / 65536;
        Tx[6] := PartNumber;
        FOR i := 0 TO 31 DO
            Piece := Serial[2 * i];
            Tx[12 + i] := Piece * 256;
            Piece := Serial[2 * i + 1];
            Tx[12 + i] := Tx[12 + i] + (Piece + 256) MOD 256;
            Piece := ExpectedText[2 * i];
            Tx[44 + i] := Piece * 256;
            Piece := ExpectedText[2 * i + 1];
            Tx[44 + i] := Tx[44 + i] + (Piece + 256) MOD 256;
        END_FOR;
        TriggerBit := TRUE;
        Triggering := TRUE;
        Changed := TRUE;
    END_IF;
END_IF;
LastTrigger := Trigger;
LastReset := FaultReset;
LastCoilStart := CoilStart;

// Write the controls, with a check by which the station knows that it has read them whole.
Tick(IN := NOT Tick.Q, PT := T#100ms);
IF Changed OR Tick.Q OR (EncoderCount <> Tx[9]) THEN
    IF Changed THEN
        Tx[2] := (Tx[2] + 32769) MOD 32768;
        Answered := FALSE;
        Changed := FALSE;
    END_IF;
    IF Tick.Q THEN
        Tx[3] := (Tx[3] + 1) MOD 32768;
    END_IF;
    Tx[4] := 0;
    IF TriggerBit THEN
        Tx[4] := Tx[4] + 1;
    END_IF;
    IF AckBit THEN
        Tx[4] := Tx[4] + 2;
    END_IF;
    IF RecipeBit THEN
        Tx[4] := Tx[4] + 4;
    END_IF;
    IF ResetBit THEN
        Tx[4] := Tx[4] + 8;
    END_IF;
    IF CoilBit THEN
        Tx[4] := Tx[4] + 16;
    END_IF;
    Tx[8] := (EncoderCount - (EncoderCount MOD 65536 + 65536) MOD 65536) / 65536;
    Tx[9] := EncoderCount;
    HashA := 1;
    HashB := 1;
    FOR i := 2 TO 75 DO
        // This is the low 16 bits as an INT, plus 32768.
        Piece := (Tx[i] MOD 65536 + 98304) MOD 65536;
        HashA := (HashA * 31337 + Piece) MOD 32749;
        HashB := (HashB * 20011 + Piece) MOD 32719;
    END_FOR;
    Tx[0] := HashA;
    Tx[1] := HashB;
    // The copy stands apart from the sums, to keep short the time in which the station can read it half done.
    FOR i := 0 TO 75 DO
        Controls[i] := DINT_TO_INT((Tx[i] MOD 65536 + 98304) MOD 65536 - 32768);
    END_FOR;
END_IF;

Ready := Alive AND NOT Draining AND NOT Triggering AND NOT RecipeRequest AND (StatusBits MOD 2 >= 1);
ExposureDone := Alive AND NOT TriggerBit AND (StatusBits MOD 8 >= 4);
MissedTrigger := NotSent OR (NOT TriggerBit AND (StatusBits MOD 16 >= 8));
RecipeDone := RecipeBit AND NOT RecipeEnded AND (StatusBits MOD 64 >= 32);
RecipeFailed := RecipeBit AND NOT RecipeEnded AND (StatusBits MOD 128 >= 64);
Fault := Alive AND (StatusBits MOD 256 >= 128);
Warning := Alive AND (StatusBits MOD 512 >= 256);
Simulated := StatusBits MOD 2048 >= 1024;

// The fail-safe rule.
GateVerdict := 0;
GateRoute := 0;
FOR i := 0 TO 63 DO
    IF Alive AND (TrackedPart[i] = GatePart) AND (TrackedVerdict[i] > 0) THEN
        GateVerdict := TrackedVerdict[i];
        GateRoute := TrackedRoute[i];
    END_IF;
END_FOR;
LetThrough := GateVerdict = 1;
END_FUNCTION_BLOCK

//go:build gc

#include "textflag.h"

TEXT ·returnAddresses(SB), NOSPLIT|NOFRAME, $0-32
	MOVD into_base+0(FP), R0
	MOVD into_len+8(FP), R1
	LDP  (g), (R2, R3) // the goroutine starts with the bounds of its stack
	MOVD R29, R4       // a frame pointer leads to the caller's, and then the return address
	MOVD $0, R5

next:
	CMP  R1, R5
	BEQ  done
	CMP  R2, R4
	BLO  done
	CMP  R3, R4
	BHS  done
	MOVD 8(R4), R6
	MOVD R6, (R0)(R5<<3)
	MOVD 0(R4), R4
	ADD  $1, R5
	B    next

done:
	MOVD R5, ret+24(FP)
	RET
